"""Finds a spider by its name or its file."""

import importlib
import importlib.util
import re
import sys
import traceback
from dataclasses import dataclass
from difflib import get_close_matches
from hashlib import blake2b
from importlib.machinery import ModuleSpec, SourceFileLoader
from pathlib import Path
from types import ModuleType

from crawler.base.errors import UsageError
from crawler.spider.base import Spider
from crawler.spider.scrapy_hints import is_scrapy_spider, wrong_base

_PACKAGE = Path(__file__).resolve().parent.parent
_MODULES_OF_SCRAPY = {f"crawler.{name}" for name in ("spiders", "linkextractors", "http", "selector", "exceptions")}
_ITEM_NAMES = re.compile(r"'crawler' has no attribute '(?:Item|Field)'|name '(?:Item|Field)' from 'crawler'")


@dataclass(frozen=True)
class SpiderEntry:
    """A spider that was found, or a file that could not be imported."""

    name: str
    path: Path
    bundled: bool
    spider: type[Spider] | None = None
    error: str | None = None

    @property
    def summary(self) -> str:
        """The first line of the spider's docstring."""
        return ((self.spider and self.spider.__doc__) or "").strip().partition("\n")[0]


def load_spider(spec: str) -> type[Spider]:
    """The spider for a name (from ./spiders, then the bundled ones) or for `path/to/file.py[:Class]`."""
    location, _, class_name = spec.rpartition(":")
    if location.endswith(".py"):
        return _from_file(Path(location).expanduser(), class_name)
    if spec.endswith(".py") or "/" in spec:
        return _from_file(Path(spec).expanduser(), "")

    seen: list[SpiderEntry] = []
    for folder in _folders():
        entries = _scan(folder)
        named = [entry for entry in entries if entry.name == spec]
        matches = named or [entry for entry in entries if entry.path.stem == spec]
        spiders = [entry.spider for entry in matches if entry.spider]
        if len(spiders) == 1:
            return spiders[0]
        if spiders:
            choices = ", ".join(f"{each.path}:{each.spider.__name__}" for each in matches if each.spider)
            raise UsageError(f"{spec!r} could be several spiders; give one of {choices}")
        if matches:
            raise UsageError(matches[0].error)
        seen += entries
    raise UsageError(_not_found(spec, seen))


def list_spiders() -> list[SpiderEntry]:
    """The user's spiders, then the bundled ones that those do not hide."""
    entries: list[SpiderEntry] = []
    for folder in _folders():
        taken = {entry.name for entry in entries}
        entries += [entry for entry in _scan(folder) if entry.name not in taken]
    return entries


def bundled_folder() -> Path:
    in_wheel = _PACKAGE / "bundled"
    return in_wheel if in_wheel.is_dir() else _PACKAGE.parent / "spiders"


def _folders() -> list[Path]:
    return list(dict.fromkeys([Path("spiders").resolve(), bundled_folder()]))


def _scan(folder: Path) -> list[SpiderEntry]:
    bundled = folder == bundled_folder()
    entries = []
    for path in sorted(folder.glob("*.py")):
        if path.name.startswith(("_", ".", "test_", "conftest.")):
            continue
        try:
            module = _import(path)
        except UsageError as error:
            entries.append(SpiderEntry(path.stem, path, bundled, error=str(error)))
        else:
            entries += [SpiderEntry(cls.name or path.stem, path, bundled, cls) for cls in _spiders_in(module)]
            for cls in _scrapy_spiders_in(module):
                name = getattr(cls, "name", None) or path.stem
                entries.append(SpiderEntry(name, path, bundled, error=f"{path}: {wrong_base(cls.__name__)}"))
    return entries


def _not_found(name: str, entries: list[SpiderEntry]) -> str:
    names = sorted({entry.name for entry in entries if entry.spider})
    message = f"there is no spider named {name!r} in ./spiders or among the bundled ones."
    if close := get_close_matches(name, names, n=1):
        message += f" Did you mean {close[0]!r}?"
    message += f" Give {'one of ' + ', '.join(names) + ', or ' if names else ''}the path of a .py file."
    return "\n".join([message, *(f"Also, {entry.error}" for entry in entries if entry.error)])


def _from_file(path: Path, class_name: str) -> type[Spider]:
    if not path.is_file():
        raise UsageError(f"there is no spider file at {path}; check the path, or make one with `crawler new`")
    module = _import(path.resolve())
    spiders = _spiders_in(module)
    choices = ", ".join(f"{path}:{cls.__name__}" for cls in spiders)
    for foreign in _scrapy_spiders_in(module):
        if not spiders or (class_name and class_name in (foreign.__name__, getattr(foreign, "name", ""))):
            raise UsageError(f"{path}: {wrong_base(foreign.__name__)}")
    if class_name:
        cls = getattr(module, class_name, None)
        if isinstance(cls, type) and issubclass(cls, Spider):
            return cls
        spiders = [cls for cls in spiders if cls.name == class_name]
        if choices and not spiders:
            raise UsageError(f"{path} has no spider {class_name}; give one of {choices}")
    if not spiders:
        raise UsageError(f"{path} defines no spider; it needs a class that extends crawler.Spider")
    if len(spiders) > 1:
        raise UsageError(f"{path} defines several spiders; give one of {choices}")
    return spiders[0]


def _spiders_in(module: ModuleType) -> list[type[Spider]]:
    """The spiders that a module defines. Where some have names, the others are taken for base classes."""
    classes = [
        value
        for value in vars(module).values()
        if isinstance(value, type) and issubclass(value, Spider) and value.__module__ == module.__name__
    ]
    classes = list(dict.fromkeys(classes))
    named = [cls for cls in classes if cls.name]
    return named or [cls for cls in classes if not any(cls in other.__bases__ for other in classes)]


def _scrapy_spiders_in(module: ModuleType) -> list[type]:
    own = (value for value in vars(module).values() if is_scrapy_spider(value) and value.__module__ == module.__name__)
    return [cls for cls in own if not issubclass(cls, Spider)]


def _import(path: Path) -> ModuleType:
    name = f"{_package_for(path.parent)}.{path.stem.replace('.', '_')}"
    if name in sys.modules:
        return sys.modules[name]
    loader = SourceFileLoader(name, str(path))
    spec = importlib.util.spec_from_file_location(name, path, loader=loader)
    assert spec is not None, "a loader was given"
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        loader.exec_module(module)
    except (Exception, SystemExit) as error:
        del sys.modules[name]
        raise UsageError(f"{path} could not be imported: {_explain(error, path)}") from error
    return module


def _package_for(folder: Path) -> str:
    """A private package over a folder, so that its files can import each other and shadow nothing."""
    name = f"_crawler_spiders_{blake2b(bytes(folder), digest_size=4).hexdigest()}"
    if name not in sys.modules:
        spec = ModuleSpec(name, None, is_package=True)
        spec.submodule_search_locations = [str(folder)]
        sys.modules[name] = importlib.util.module_from_spec(spec)
        if folder != bundled_folder():
            # For `import helpers` and `from spiders import helpers`. Last, so that redis.py hides nothing.
            is_package = folder.name == "spiders" or (folder / "__init__.py").exists()
            roots = [folder, folder.parent] if is_package else [folder]
            sys.path += [str(root) for root in roots if str(root) not in sys.path]
    importlib.invalidate_caches()
    return name


def _explain(error: BaseException, path: Path) -> str:
    if isinstance(error, SyntaxError) and error.filename:
        return f"{type(error).__name__}: {error.msg} ({Path(error.filename).name}, line {error.lineno})"
    cause = f"{type(error).__name__}: {error}"
    frames = traceback.extract_tb(error.__traceback__)
    if own := [frame for frame in frames if Path(frame.filename).parent == path.parent]:
        cause += f" ({Path(own[-1].filename).name}, line {own[-1].lineno})"
    if isinstance(error, ModuleNotFoundError) and error.name == "scrapy":
        cause += ". Write `import crawler as scrapy`, or install Scrapy and run the spider there, with the add-on"
    elif isinstance(error, ModuleNotFoundError) and error.name in _MODULES_OF_SCRAPY:
        cause += ". Scrapy's names are in crawler itself, as in `from crawler import CrawlSpider, LinkExtractor, Rule`"
    elif isinstance(error, AttributeError | ImportError) and _ITEM_NAMES.search(str(error)):
        cause += ". Use a dict or a dataclass, or import Scrapy's own Item and Field, which work here"
    return cause

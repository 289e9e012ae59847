"""All that one run needs, made afresh: a folder, a sandbox and a store. It also checks what the run stored."""

import json
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from benchmarks.children import Child
from benchmarks.redis_server import RedisServer
from crawler.sandbox import Sandbox, Shop
from crawler.settings import Settings, load_settings

CONTENDERS = Path(__file__).with_name("contenders")
CONCURRENCY = 50
PROXIES = 500
PAGE_SIZE = 30_000
JOB = "bench"
UNPACED = {"proxies.interval": 0, "site.rate": 0}


@dataclass(frozen=True)
class Options:
    quick: bool
    store: str
    """For the measures that do not name their own."""
    peers: Path | None
    """The Python that has Scrapy and Crawlee."""
    pages: Path | None = None
    """A folder of saved product pages, for the measures on real pages. Without one they are generated."""


@dataclass
class Rig:
    folder: Path
    sandbox: Sandbox
    redis: RedisServer | None
    cleanup: ExitStack

    @property
    def settings(self) -> Settings:
        """What opens this run's store from here."""
        place = {"redis.url": self.redis.url} if self.redis else {"engine.state_dir": str(self.folder / ".crawler")}
        return load_settings(overrides=place, environ={}, config=str(self.folder / "crawler.toml"))

    def redis_cpu(self) -> float:
        return self.redis.cpu() if self.redis else 0.0

    def start(self, name: str, *command: object) -> Child:
        # An installed program has its bytecode, whatever this shell says.
        child = Child(name, command, self.folder, self.sandbox.env | {"PYTHONDONTWRITEBYTECODE": ""})
        self.cleanup.callback(child.kill)
        return child

    def crawl(
        self,
        spider: str,
        *words: object,
        settings: Mapping[str, object] = UNPACED,
        python: tuple[object, ...] = (sys.executable,),
        job: str = JOB,
        file: str = "spiders.py",
        **arguments: object,
    ) -> Child:
        """Start the product from its command line. Every setting that is not given has its default."""
        command = [*python, "-m", "crawler", "run", f"{CONTENDERS / file}:{spider}", *words]
        command += ["--job", job, "-o", "items.jsonl" if job == JOB else f"{job}.jsonl", "--json"]
        command += ["--proxies", "proxies.txt"] if self.sandbox.farm else []
        command += ["--redis", self.redis.url] if self.redis else []
        for name, value in {"url": self.sandbox.url, **arguments}.items():
            command += ["-a", f"{name}={value}"]
        for key, value in settings.items():
            command += ["--set", f"{key}={value}"]
        return self.start("crawler" if job == JOB else job, *command)

    def finish(self, child: Child, pages: int) -> None:
        """Wait for a crawl of products 1 to `pages`."""
        child.finish()
        self.check_items(child, pages)

    def stop(self, child: Child) -> None:
        """End a crawl that has more to do."""
        child.stop()
        summary = json.loads(child.output)
        if summary["failed"]:
            raise child.failure(f"failed {summary['failed']} requests")
        self.check_items(child, summary["pages"])

    def check_items(self, child: Child, pages: int) -> None:
        """Raise unless each of the pages gave its item, once and with the shop's values."""
        path = self.folder / "items.jsonl"
        items = [json.loads(line) for line in path.read_bytes().splitlines()] if path.exists() else []
        right = {item["id"] for item in items if _is_right(item)}
        if not len(items) == len(right) == pages:
            raise child.failure(f"stored {len(items)} items for {pages} pages, {len(right)} right and distinct")


def _is_right(item: dict[str, object]) -> bool:
    number = str(item.get("id"))
    return number.isdecimal() and all(str(item.get(k)) == str(v) for k, v in Shop.product(int(number)).items())


@contextmanager
def open_rig(
    shop: Shop | list[Shop], store: str | None, proxies: int = PROXIES, keep_visits: bool = False, tls: bool = True
) -> Iterator[Rig]:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="crawler-bench-")))
        (folder / "crawler.toml").touch()
        sandbox = stack.enter_context(Sandbox(shop, proxies, tls=tls, keep_visits=keep_visits))
        sandbox.write_proxies(folder / "proxies.txt")
        redis = RedisServer(folder) if store == "redis" else None
        if redis:
            stack.callback(redis.close)
        yield Rig(folder, sandbox, redis, stack)

"""Choose the output for a target, by its extension or URL."""

import os
import re
from importlib import import_module
from pathlib import Path
from urllib.parse import parse_qsl, unquote

from crawler.base.errors import OutputError, UsageError
from crawler.base.logs import redact_url
from crawler.outputs.base import Output
from crawler.outputs.fields import DEFAULT_TABLE
from crawler.outputs.sinks import registered_output
from crawler.outputs.stream import StreamOutput, is_stream

SQLITE_EXTENSIONS = (".db", ".sqlite", ".sqlite3")
NEEDS_POSTGRES = "PostgreSQL needs the postgres extra. Run: pip install 'psycopg[binary]'"
_JSON_LINES = (".jsonl", ".ndjson", ".jl")
# Imported on first use, so that a crawl pays only for its own formats.
_FORMATS = {
    **dict.fromkeys(_JSON_LINES, "jsonlines.JsonLinesOutput"),
    **{f"{extension}.gz": "jsonlines.GzipOutput" for extension in _JSON_LINES},
    ".json": "jsonarray.JsonArrayOutput",
    **dict.fromkeys((".csv", ".tsv"), "csvfile.CsvOutput"),
    **dict.fromkeys(SQLITE_EXTENSIONS, "sqlite.SqliteOutput"),
    ".xlsx": "workbook.WorkbookOutput",
}
_CHOICES = (
    "Name a file that ends in .jsonl, .jsonl.gz, .json, .csv, .xlsx or .db, "
    "a sqlite:/// or postgresql:// URL, or - for standard output."
)


def open_output(target: str, state_dir: Path, *, append: bool = False) -> Output:
    """The output for `target`, checked to be writable. Its content is not changed.

    With `append`, what the target already holds is checked too, now instead of at the first write.
    """
    try:
        output = _choose(target, state_dir)
        output.check(append)
    except OutputError as error:
        raise UsageError(str(error)) from None
    return output


def _choose(target: str, state_dir: Path) -> Output:
    if target.lower().startswith("history:"):
        raise UsageError("A history takes a job's items, from `crawler run` or `crawler export`. Name a plain output.")
    if own := registered_output(target, state_dir):
        return own
    if url := re.match(r"([A-Za-z][\w+.-]+)://", target):
        scheme = url[1].lower()
        if scheme == "sqlite":
            return _sqlite(target, state_dir)
        if scheme in ("postgres", "postgresql"):
            return _postgres(f"postgresql://{target[url.end() :]}")
        raise UsageError(f"Cannot write to a {scheme}:// URL. {_CHOICES}")

    extension = next((known for known in _FORMATS if target.lower().endswith(known)), None)
    if is_stream(target):
        if extension and extension not in _JSON_LINES:
            raise UsageError(f"{target} is a pipe or device, which takes only JSON Lines. Name it *.jsonl.")
        return StreamOutput(target)
    if extension is None:
        problem = "is a folder" if os.path.isdir(target) else "has no known extension"
        raise UsageError(f"The output {redact_url(target)!r} {problem}. {_CHOICES}")
    module, name = _FORMATS[extension].split(".")
    output: Output = getattr(import_module(f"crawler.outputs.{module}"), name)(target, state_dir)
    return output


def _sqlite(url: str, state_dir: Path) -> Output:
    from crawler.outputs.sqlite import SqliteOutput

    path, table = sqlite_location(url, DEFAULT_TABLE)
    return SqliteOutput(path, state_dir, table)


def sqlite_location(url: str, default_table: str) -> tuple[str, str]:
    """The file and the table that a sqlite:/// URL names."""
    location, _, query = url.partition("://")[2].partition("?")
    options = dict(parse_qsl(query))
    if not location.startswith("/") or location in ("/", "/:memory:") or options.keys() - {"table"}:
        raise UsageError(
            f"Cannot read the output {redact_url(url)}. Write sqlite:///relative.db or "
            "sqlite:////absolute/path.db, and ?table=NAME after it if you wish."
        )
    return unquote(location[1:]), options.get("table", default_table)


def _postgres(url: str) -> Output:
    try:
        from crawler.outputs.postgres import PostgresOutput
    except ImportError:
        raise UsageError(NEEDS_POSTGRES) from None
    return PostgresOutput(url)

"""From a target such as `history:prices.db` to its database."""

from pathlib import Path

from crawler.base.errors import UsageError
from crawler.base.logs import redact_url
from crawler.history.database import DEFAULT_NAME, Database, checked_name
from crawler.history.sqlite import SqliteDatabase
from crawler.outputs.targets import NEEDS_POSTGRES, SQLITE_EXTENSIONS, sqlite_location

PREFIX = "history:"


def is_history(target: str) -> bool:
    return target.lower().startswith(PREFIX)


def open_database(target: str, state_dir: Path, *, writing: bool) -> Database:
    """The database that `target` names, with or without `history:` before it."""
    place = target[len(PREFIX) :].strip() if is_history(target) else target
    scheme = place.partition("://")[0].lower() if "://" in place else ""
    if scheme in ("postgres", "postgresql"):
        try:
            from crawler.history.postgres import PostgresDatabase
        except ImportError:
            raise UsageError(NEEDS_POSTGRES) from None
        return PostgresDatabase(f"postgresql://{place.partition('://')[2]}", writing)
    if scheme == "sqlite":
        path, name = sqlite_location(place, DEFAULT_NAME)
        return SqliteDatabase(path, state_dir, checked_name(name), writing)
    if scheme or (writing and not place.lower().endswith(SQLITE_EXTENSIONS)):
        raise UsageError(
            f"A history cannot be kept in {redact_url(place)!r}. Name a file that ends in .db, as in history:prices.db,"
            " or a database, as in history:postgresql://HOST/DATABASE."
        )
    return SqliteDatabase(place, state_dir, DEFAULT_NAME, writing)

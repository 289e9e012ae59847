"""Giving Redis the journals of work that was done without it."""

from pathlib import Path

from crawler.base.aio import persist
from crawler.base.logs import get_logger
from crawler.broker import write_notes
from crawler.engine.fallback.journal import Journal
from crawler.engine.working.frontier import Frontier
from crawler.store import Pool

_BATCH = 200
log = get_logger()


async def merge_journals(folder: Path, pool: Pool, frontier: Frontier | None) -> None:
    """Merge and delete those that nobody is writing. A job that is over has no `frontier`: only the bans count."""
    for journal in Journal.orphans(folder):
        merged = False
        try:
            await _merge_notes(journal, pool)
            if frontier:
                log.info("Merged the work done without Redis", pages=await _merge_commits(journal, frontier))
            merged = True
        finally:
            journal.close(merged=merged)


async def _merge_notes(journal: Journal, pool: Pool) -> None:
    notes = journal.notes(now=await persist(lambda: pool.beat("", 0)))
    await persist(lambda: write_notes(pool, notes))


async def _merge_commits(journal: Journal, frontier: Frontier) -> int:
    pages = 0
    for pages, commit in enumerate(journal.commits(), 1):
        frontier.commit(commit)
        if pages % _BATCH == 0:
            await frontier.flush()
    await frontier.flush()
    return pages

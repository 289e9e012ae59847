"""Serve a live page and Prometheus metrics for the whole cluster."""

import asyncio
import os
import signal
import sys
from argparse import ArgumentParser, Namespace
from contextlib import aclosing, suppress

from crawler.base.commands import store_flags
from crawler.base.errors import StoreError, UsageError
from crawler.base.logs import get_logger
from crawler.cli.options import overrides_of
from crawler.settings import Settings


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("--host", default="127.0.0.1", help="where to listen; beyond loopback it needs a token")
    parser.add_argument("--port", type=int, default=9410, help="default 9410; 0 takes any free port")
    parser.add_argument("--token", help="what visitors must show; CRAWLER_MONITOR_TOKEN keeps it out of `ps`")
    parser.add_argument("--per-proxy", action="store_true", help="give each proxy its own series in /metrics")
    parser.add_argument("--history", metavar="HISTORY", help="add a view of this history's changes, at /history")


async def main(args: Namespace, settings: Settings) -> int:
    from crawler.monitor.connection import Connection
    from crawler.monitor.guard import check_exposure
    from crawler.monitor.history_view import HistoryView
    from crawler.monitor.server import serve

    token = _token(args.token, os.environ.get("CRAWLER_MONITOR_TOKEN"))
    check_exposure(args.host, token)
    flags = store_flags(settings, args.config, overrides_of(args))
    history = HistoryView.checked(args.history, settings.engine.state_path) if args.history else None
    async with aclosing(Connection(settings)) as connection:
        try:
            await connection.store()
        except StoreError as error:
            get_logger().warning("The store is down; the monitor will keep trying", cause=str(error))
        async with serve(
            connection, args.host, args.port, token, per_proxy=args.per_proxy, flags=flags, history=history
        ) as url:
            stopped = _on_stop()
            print(f"Monitor: {url}" + (" (it asks for the token)" if token else ""), file=sys.stderr, flush=True)
            if history:
                print(f"Changes: {url}history", file=sys.stderr, flush=True)
            return 128 + await stopped.get()


def _token(flag: str | None, variable: str | None) -> str | None:
    """An empty token is most often a shell variable that was never set."""
    if token := (flag or "").strip() or (variable or "").strip():
        return token
    if flag is not None:
        raise UsageError("--token is empty. Give it a value, or leave it out for a monitor that asks for none.")
    if variable is not None:
        get_logger().warning("CRAWLER_MONITOR_TOKEN is empty, so the monitor asks for no token")
    return None


def _on_stop() -> asyncio.Queue[int]:
    signals: asyncio.Queue[int] = asyncio.Queue()
    for number in (signal.SIGINT, signal.SIGTERM):
        with suppress(NotImplementedError):  # Windows has only KeyboardInterrupt.
            asyncio.get_running_loop().add_signal_handler(number, signals.put_nowait, number)
    return signals

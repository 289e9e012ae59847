"""The monitor's HTTP server: the page, the JSON behind it, /metrics and /healthz. It only reads."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from importlib.resources import files
from pathlib import PurePath

from aiohttp import web
from aiohttp.typedefs import Handler
from msgspec import json

from crawler.base.errors import CrawlerError, StoreError, UsageError
from crawler.monitor import metrics
from crawler.monitor.connection import Connection
from crawler.monitor.details import history, read_kept_page, read_refusals
from crawler.monitor.guard import add_headers, check_exposure, guard
from crawler.monitor.history_view import HistoryView
from crawler.monitor.jobs import JobView, load_readings
from crawler.monitor.proxies import SORT_KEYS, select
from crawler.monitor.watcher import Snapshot, Watcher
from crawler.store import Store

_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_MOST_ROWS = 500


@asynccontextmanager
async def serve(
    store: Store | Connection,
    host: str = "127.0.0.1",
    port: int = 0,
    token: str | None = None,
    *,
    per_proxy: bool = False,
    flags: Sequence[str] = (),
    history: HistoryView | None = None,
) -> AsyncIterator[str]:
    """Serve until the block ends, and give the page's URL. Port 0 takes any that is free.

    `flags` lead the commands that the page advises to this store.
    """
    check_exposure(host, token)
    if not 0 <= port <= 65535:
        raise UsageError(f"{port} is not a port. Give --port a number up to 65535, or 0 for any free one.")
    app = web.Application(middlewares=[guard(token), _store_errors])
    app.on_response_prepare.append(add_headers)
    app.add_routes(_Handlers(Watcher(store, flags), per_proxy, history).routes())
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, host, port).start()
        except OSError as error:
            raise CrawlerError(
                f"Cannot listen on {host} port {port}: {error.strerror}. Choose another --host or --port."
            ) from None
        address, port = runner.addresses[0][:2]
        yield f"http://[{address}]:{port}/" if ":" in address else f"http://{address}:{port}/"
    finally:
        await runner.cleanup()


@web.middleware
async def _store_errors(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except StoreError as error:
        raise web.HTTPServiceUnavailable(text=f"{error}\n") from None


def _json(value: object) -> web.Response:
    return web.Response(body=json.encode(value), content_type="application/json")


def _number(request: web.Request, name: str, default: int) -> int:
    text = request.query.get(name, str(default))
    if not (text.isdecimal() and len(text) < 10):
        raise web.HTTPBadRequest(text=f"{name} must be a whole number.\n")
    return int(text)


def _paging(request: web.Request) -> tuple[int, int]:
    return _number(request, "offset", 0), min(_number(request, "limit", 50), _MOST_ROWS)


class _Handlers:
    """A handler for each path."""

    def __init__(self, watcher: Watcher, per_proxy: bool, history: HistoryView | None) -> None:
        self._watcher, self._per_proxy, self._history = watcher, per_proxy, history
        self._files = {file.name: file.read_bytes() for file in (files("crawler.monitor") / "page").iterdir()}
        if history:
            self._files["index.html"] = self._files["index.html"].replace(b'href="history" hidden', b'href="history"')

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/", self.file),
            web.get("/static/{name}", self.file),
            web.get("/healthz", self.health),
            web.get("/metrics", self.metrics),
            web.get("/api/status", self.status),
            web.get("/api/job", self.job),
            web.get("/api/failures", self.failures),
            web.get("/api/kept", self.kept_page),
            web.get("/api/proxies", self.proxies),
            *([web.get("/{page:history}", self.file), *self._history.routes()] if self._history else []),
        ]

    async def _up(self) -> Snapshot:
        snapshot = await self._watcher.snapshot()
        if not snapshot.store.up:
            raise StoreError(snapshot.store.error)
        return snapshot

    async def _job(self, request: web.Request) -> JobView:
        for job in (await self._up()).jobs:
            if job.name == request.query.get("job"):
                return job
        raise web.HTTPNotFound(text="There is no such job.\n")

    async def file(self, request: web.Request) -> web.Response:
        name = request.match_info.get("name") or f"{request.match_info.get('page', 'index')}.html"
        kind = _TYPES.get(PurePath(name).suffix)
        if name not in self._files or not kind:
            raise web.HTTPNotFound
        return web.Response(body=self._files[name], content_type=kind, charset="utf-8")

    async def health(self, request: web.Request) -> web.Response:
        await self._up()
        return web.Response(text="ok\n")

    async def metrics(self, request: web.Request) -> web.Response:
        snapshot = await self._watcher.snapshot()
        proxies = {pool.name: self._watcher.rows(pool.name) for pool in snapshot.pools if self._per_proxy}
        return web.Response(body=metrics.render(snapshot, proxies), headers={"Content-Type": metrics.CONTENT_TYPE})

    async def status(self, request: web.Request) -> web.Response:
        """What `status --json` prints; with `limit`, only that many jobs."""
        snapshot = await self._watcher.snapshot()
        jobs = snapshot.jobs[: _number(request, "limit", len(snapshot.jobs))]
        return _json({"store": snapshot.store, "jobs": jobs, "pools": snapshot.pools, "job_count": len(snapshot.jobs)})

    async def job(self, request: web.Request) -> web.Response:
        view = await self._job(request)
        job = self._watcher.store.job(view.name)
        return _json(
            {
                "job": view,
                "history": history(await load_readings(job)),
                "failures": (await self._watcher.failures(view.name)).summary,
                "refusals": await read_refusals(job),
            }
        )

    async def failures(self, request: web.Request) -> web.Response:
        offset, limit = _paging(request)
        failures = await self._watcher.failures((await self._job(request)).name)
        total, rows = failures.page(request.query.get("kind", ""), offset, limit)
        return _json({"total": total, "rows": rows})

    async def kept_page(self, request: web.Request) -> web.Response:
        """A stranger's page: plain text, and sandboxed in case a browser takes it for more."""
        view = await self._job(request)
        text = await read_kept_page(self._watcher.store.job(view.name), request.query.get("key", ""))
        if text is None:
            raise web.HTTPNotFound(text="No such page is kept.\n")
        return web.Response(text=text, headers={"Content-Security-Policy": "sandbox; default-src 'none'"})

    async def proxies(self, request: web.Request) -> web.Response:
        query = request.query
        sort = query.get("sort", "")
        if sort and sort.removeprefix("-") not in SORT_KEYS:
            raise web.HTTPBadRequest(text=f"sort must be one of {', '.join(SORT_KEYS)}; a - before it reverses.\n")
        offset, limit = _paging(request)
        await self._up()
        rows = self._watcher.rows(query.get("pool", "default"))
        rows = select(rows, query.get("search", ""), sort.removeprefix("-"), sort.startswith("-"))
        return _json({"total": len(rows), "rows": rows[offset : offset + limit]})

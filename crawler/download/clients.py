"""Downloads for other people's clients, which follow redirects and keep cookies themselves, and do not wait forever."""

import asyncio
import re
from collections.abc import AsyncIterator, Iterable
from contextlib import AsyncExitStack, asynccontextmanager
from time import monotonic
from typing import Any, NamedTuple

from msgspec.structs import replace

from crawler.base.bounded import keep_latest
from crawler.base.errors import UsageError
from crawler.broker import Broker, Lease, NamedSessions, Need, open_loaded_store
from crawler.download.download import Download, Listener
from crawler.download.hooks import SECRET_HEADERS, Hooks
from crawler.download.outcomes import Again, Done, Fail, Postponed, SessionLost, Skipped
from crawler.download.routes import need_of
from crawler.download.sender import Sender
from crawler.download.sessions import Session
from crawler.download.standalone import Joined, open_downloader
from crawler.settings import Settings
from crawler.store import Store
from crawler.transport.verbatim import VerbatimResponse
from crawler.web import Request, Response, origin_of, site_of

_MOST_CANARIES = 10_000
_PARTIAL = frozenset(("range", "if-none-match", "if-modified-since"))
_PLAIN_PATH = re.compile(r"https?://[^/?#\\]+(/[!\"$-~]*)", re.IGNORECASE)
_DOT_SEGMENT = re.compile(r"/(\.|%2e){1,2}(?=[/?]|$)|\\", re.IGNORECASE)


class TimeUp(NamedTuple):
    """The request has waited as long as it may. `delay` is for how much longer it is known that it would have to."""

    delay: float = 0


Ending = Done | Fail | Skipped | TimeUp


def client_request(url: str, method: str, headers: Iterable[tuple[str, str]]) -> Request:
    """A client's request, changed as little as may be. Raises UsageError if it cannot be sent."""
    fields: dict[str, tuple[str, str]] = {}
    for name, value in headers:
        _, earlier = fields.get(key := name.lower(), ("", ""))
        fields[key] = name, (earlier + ("; " if key == "cookie" else ", ") + value if earlier else value)
    # Unless told otherwise, the transport would ask for compression that this client may not undo.
    fields.setdefault("accept-encoding", ("Accept-Encoding", "identity"))
    request = Request(url, method=method, headers=dict(fields.values()), dont_filter=not _PARTIAL.isdisjoint(fields))
    if request.problem:
        raise UsageError(request.problem)
    # The path goes out as the client spelt it, as it may be signed; unless that could hide it from robots.txt.
    if (plain := _PLAIN_PATH.fullmatch(url)) and not _DOT_SEGMENT.search(plain[1]):
        request.url = origin_of(request.url) + plain[1]
    return request


def sent_body(response: Response) -> tuple[bytes, tuple[str, ...]]:
    """The body for a client, and the headers that no longer describe it. A user's own transport has unpacked it."""
    return (response.raw, ()) if isinstance(response, VerbatimResponse) else (response.body, ("content-encoding",))


def _error_of(download: Download) -> Response | None:
    """The site's latest answer, if that is an error and no refusal."""
    response = download.response
    return response if response and response.status >= 400 and not response.verdict else None


def _leads_to_login(response: Response | None) -> bool:
    return bool(response and response.verdict and response.verdict.rule == "login-address")


class _ClientHooks(Hooks):
    """A client may well mean to sign in. So a redirect to the login page is a refusal only as `doubts_login` says."""

    def detect_ban(self, response: Response) -> Any:
        return None if _leads_to_login(response) and not response.meta.get("doubts_login") else response.verdict


class Patience(Listener):
    """A budget of seconds for waiting. It stands still while the request has an exit, so it never cuts a fetch."""

    def __init__(self, seconds: float) -> None:
        self.left = seconds
        self._since: float | None = None
        self._timeout: asyncio.Timeout | None = None

    @asynccontextmanager
    async def spending(self) -> AsyncIterator[None]:
        """Ends its block with TimeoutError once the budget is spent."""
        try:
            async with asyncio.timeout(None) as self._timeout:
                yield
        finally:
            self._timeout = self._since = None

    def stall(self) -> None:
        if self._since is None:
            self._since = monotonic()
            self._end_in(self.left)

    def activate(self) -> None:
        if self._since is not None:
            self.left -= monotonic() - self._since
            self._since = None
            self._end_in(None)

    def shorten(self, seconds: float) -> None:
        """Wait no more than this from now on."""
        waiting = self._since is not None
        if self._since is not None:
            self.left -= monotonic() - self._since
            self._since = monotonic()
        self.left = min(self.left, seconds)
        self._end_in(self.left if waiting else None)

    def _end_in(self, seconds: float | None) -> None:
        if self._timeout and not self._timeout.expired():
            self._timeout.reschedule(None if seconds is None else asyncio.get_running_loop().time() + seconds)


class _ClientSession(Session):
    """A named session, for one attempt. Its exit is chosen already, and its jar is thrown away."""

    def __init__(self, broker: Broker, sessions: NamedSessions, name: str, need: Need) -> None:
        super().__init__(broker, name, b"", 0)
        self._sessions, self._name, self._need = sessions, name, need
        self.state.begun = sessions.has_begun(name)

    def route(self, need: Need) -> Need:
        return self._need

    def bind(self, lease: Lease) -> None:
        self._sessions.use(self._name, lease)

    def begin(self) -> None:
        self._sessions.begin(self._name)

    def leave_exit(self) -> None:
        """Take the session off its exit, unless a parallel request has moved it already."""
        if (exit := self._sessions.exit_of(self._name)) and exit.id == self._need.exit:
            self._sessions.end(self._name)


class ClientDownloader:
    """The downloader, with sessions that go by name and move to another exit when theirs is lost."""

    def __init__(self, store: Store, joined: Joined, listing: str) -> None:
        self.store, self.listing = store, listing
        self.downloader, self.client = joined
        self.broker, self.sender = self.downloader.broker, self.downloader.sender
        self.sessions = NamedSessions(self.broker, self.sender.settings.proxies.session_ttl)
        self._canaries: dict[str, bytes] = {}
        """By session, a request that it was served. Sending that again tells a bad URL from a ban."""

    async def download(self, download: Download, patience: Patience, *, retry_errors: bool = True) -> Ending:
        """Make attempts until the request has ended. Raises NoExit if the pool has no exit of the kind needed.

        An error status that is no refusal is an answer, once retries are spent; without `retry_errors`, at once.
        So is a redirect to the login page that other exits get too.
        """
        request, download.listener, download.follow_redirects = download.request, patience, False
        anonymous = not (request.session or any(map(request.header, SECRET_HEADERS)))
        request.meta["doubts_login"] = anonymous and self.downloader.breaker.of(site_of(request.url)).proven
        try:
            async with patience.spending():
                ending = await self._persevere(download, patience, retry_errors)
        except TimeoutError:
            ending = TimeUp()
        last = download.response
        is_answer = not isinstance(ending, Done) and (_error_of(download) or _leads_to_login(last))
        return Done(last) if last and is_answer else ending

    async def _persevere(self, download: Download, patience: Patience, retry_errors: bool) -> Ending:
        while True:
            match outcome := await self._attempt(download, patience):
                case Again() if not retry_errors and (error := _error_of(download)):
                    return Done(error)
                case Again(delay=delay) if delay > patience.left:
                    return TimeUp(delay)
                case Again(delay=delay) | Postponed(seconds=delay):
                    patience.stall()
                    await asyncio.sleep(delay)
                case _:
                    return outcome

    async def _attempt(self, download: Download, patience: Patience) -> Done | Fail | Skipped | Again | Postponed:
        patience.stall()
        if name := download.request.session:
            need = await self.sessions.route(name, need_of(download.request, self.sender.hooks, download.state.step))
            session = download.session = _ClientSession(self.broker, self.sessions, name, need)
            stand_in = b"" if name in self._canaries else self._front_page(download.request)
            session.state.canary = self._canaries.get(name, stand_in)
        outcome = await self.downloader.attempt(download)
        if name and session.canary != stand_in:
            keep_latest(self._canaries, name, session.canary, _MOST_CANARIES)
        if not isinstance(outcome, SessionLost):
            return outcome
        session.leave_exit()
        return Again() if download.repeatable or not download.response else Fail(outcome.reason)

    def _front_page(self, request: Request) -> bytes:
        """A canary for a session that has none, since a request with cookies is never repeated."""
        page = self.downloader.robots.front_page(request)
        return self.sender.hooks.pack(page) if page else b""


@asynccontextmanager
async def open_client_downloader(
    settings: Settings, role: str, sender: type[Sender] = Sender
) -> AsyncIterator[ClientDownloader]:
    """Open the store, load the proxy lists and join the pool. An empty pool is an error, not a reason to go direct."""
    # A client's answer is the site's of this moment, and may be private to that client.
    settings = replace(settings, cache=replace(settings.cache, enabled=False))
    async with AsyncExitStack() as stack:
        store, listing = await stack.enter_async_context(open_loaded_store(settings))
        joined = await stack.enter_async_context(open_downloader(store, settings, role, _ClientHooks(), sender))
        if not (settings.proxies.direct or joined.client.broker.access.exits.all):
            raise UsageError(
                f"The pool {settings.proxies.pool} is empty. Give a proxy list (--proxies, or the setting"
                " proxies.sources), or use `crawler proxies add`. To use no proxy, say so"
                " (--direct, or proxies.direct)."
            )
        yield ClientDownloader(store, joined, listing)

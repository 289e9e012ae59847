"""A session's exit and cookies. They travel with its requests; the pool's replica keeps others off the exit."""

from msgspec import Struct, msgpack

from crawler.broker.broker import Broker
from crawler.broker.cooldowns import ban_key
from crawler.broker.lease import Lease, Need
from crawler.broker.notes import Binding
from crawler.engine.common.harvest import restart_id
from crawler.store.job import Claim
from crawler.web import CookieJar, Request, fingerprint
from crawler.web.fingerprints import digest

_MOST_POSTED = 200


class SessionLost(Exception):
    def __init__(self, reason: str) -> None:
        self.reason = reason


class _State(Struct):
    """Part of the stored format."""

    begun: bool = False
    """The site has seen it. Before that it may change exits freely."""
    exit: str = ""
    token: str = ""
    jar: bytes = b""
    restarts: int = 0
    lost: str = ""
    owed: list[bytes] = []
    """Fingerprints of requests that a loss cut short, and that no restart has come to since."""
    posted: list[bytes] = []
    """Those of the restart's latest POSTs and the like, whose earlier copies may still be queued."""


def understudy_id(page: bytes) -> bytes:
    """For the copy of an owed request that waits behind the restart, in case that never comes to it."""
    return digest(b"understudy " + page)


def unbind_all(broker: Broker) -> None:
    """The job is over, and with it any session that it still had."""
    for key, binding in broker.replica.bindings.items():
        if binding.session.startswith(f"{broker.membership.me.job} "):
            broker.replica.bindings.put(key, None, 0)


class Session:
    def __init__(self, broker: Broker, claim: Claim, ttl: float) -> None:
        self._broker, self._ttl = broker, int(ttl * 1000)
        self._owner = f"{broker.membership.me.job} {claim.session}"
        self._state = msgpack.decode(claim.session_state, type=_State) if claim.session_state else _State()
        self._stored = bool(claim.session_state)
        self.jar = CookieJar.load(self._state.jar)
        if claim.crashes and not self._state.begun:
            self.unbind(anywhere=True)

    @property
    def begun(self) -> bool:
        return self._state.begun

    @property
    def restarts(self) -> int:
        return self._state.restarts

    @property
    def lost(self) -> str:
        return self._state.lost

    def route(self, need: Need) -> Need:
        """Narrow a need to the session's exit. Raises SessionLost if that is no more."""
        state, broker = self._state, self._broker
        if not state.exit:
            return need
        exit = broker.access.exits.by_id.get(state.exit)
        if not exit:
            raise SessionLost("its proxy was removed from the pool")
        if not broker.access.exits.serves(exit, need.site):
            raise SessionLost(f"its exit {exit.label} is not for {need.site}")
        if broker.token_of(exit) != state.token:
            raise SessionLost(f"the IP of its exit {exit.label} was replaced")
        ban = broker.replica.bans.get(ban_key(exit, need.site))
        if ban and ban.kind == "ban" and ban.until > broker.clock.now():
            raise SessionLost(f"its exit {exit.label} is banned: {ban.reason}")
        return need._replace(exit=exit.id, owner=self._owner)

    def bind(self, lease: Lease) -> None:
        if not lease.exit:
            return
        if self._state.exit and lease.token != self._state.token:
            raise SessionLost(f"the IP of its exit {lease.exit.label} was replaced")
        self._state.exit, self._state.token = lease.exit.id, lease.token
        table, now = self._broker.replica.bindings, self._broker.clock.now()
        old = table.get(lease.exit.key)
        sites = old.sites if old and old.session == self._owner else ()
        if not old or lease.site not in sites or old.until < now + self._ttl * 0.9:
            sites = sites if lease.site in sites else (*sites, lease.site)
            table.put(lease.exit.key, Binding(self._owner, sites, now + self._ttl), self._ttl)

    def unbind(self, anywhere: bool = False) -> None:
        """Free the exit. With `anywhere`, also one that a process bound before it died."""
        table, exit = self._broker.replica.bindings, self._broker.access.exits.by_id.get(self._state.exit)
        keys = [key for key, binding in table.items() if binding.session == self._owner] if anywhere else []
        for key in keys + ([exit.key] if exit else []):
            table.update(key, lambda old: None if old and old.session == self._owner else old, self._ttl)

    def begin(self) -> None:
        self._state.begun = True

    def end(self, reason: str) -> None:
        self.unbind()
        self._state = _State(restarts=self.restarts, lost=reason, owed=self._state.owed)

    def restart(self) -> None:
        self._state = _State(restarts=self.restarts + 1, owed=self._state.owed)

    def owe(self, page: bytes) -> None:
        if page not in self._state.owed:
            self._state.owed.append(page)

    def is_redundant(self, id: bytes, request: Request) -> bool:
        """Whether this request is left from before the restart, which has since come to it by itself."""
        state, page = self._state, fingerprint(request)
        if id == understudy_id(page):
            return page not in state.owed
        if page in state.owed:
            state.owed.remove(page)
        if request.method == "GET" or request.dont_filter:
            return False
        if id != restart_id(page, state.restarts):
            return page in state.posted
        state.posted = [*state.posted[-_MOST_POSTED:], page]
        return False

    def dump(self) -> bytes:
        """The state to commit; empty if there is none to keep. A session that has not begun lets go of its exit."""
        state = self._state
        if state.begun:
            state.jar = self.jar.dump()
        else:
            self.unbind()
            state.exit = state.token = ""
        return msgpack.encode(state) if state.begun or state.lost or state.restarts or self._stored else b""

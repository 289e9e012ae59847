"""A session's exit and cookies. They travel with its requests, and a note in the pool keeps others off the exit."""

from msgspec import Struct, msgpack

from crawler.broker import Binding, Broker, Lease, Need, ban_key
from crawler.download.outcomes import SessionLost
from crawler.web import CookieJar


class SessionState(Struct):
    """What travels with a session's requests. Part of the stored format."""

    begun: bool = False
    """The site has seen it. Before that it may change exits freely."""
    exit: str = ""
    token: str = ""
    jar: bytes = b""
    restarts: int = 0
    lost: str = ""
    owed: list[bytes] = []
    """Fingerprints of requests that failed with the session, and that no restart has sent again yet."""
    posted: list[bytes] = []
    """Those of the restart's latest POSTs and the like, whose earlier copies may still be queued."""


class Session:
    """One session, during one attempt. Its state is loaded before the attempt and dumped after it."""

    def __init__(self, broker: Broker, name: str, state: bytes, ttl: float) -> None:
        self._broker, self._ttl = broker, int(ttl * 1000)
        self._owner = f"{broker.membership.me.job} {name}"
        self.state = msgpack.decode(state, type=SessionState) if state else SessionState()
        self._stored = bool(state)
        self.jar = CookieJar.load(self.state.jar)

    @property
    def begun(self) -> bool:
        return self.state.begun

    @property
    def restarts(self) -> int:
        return self.state.restarts

    @property
    def lost(self) -> str:
        return self.state.lost

    def route(self, need: Need) -> Need:
        """Narrow a need to the session's exit. Raises SessionLost if that is no more."""
        state, broker = self.state, self._broker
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
        """Make the lease's exit this session's, and keep others off it for another `ttl`."""
        if not lease.exit:
            return
        if self.state.exit and lease.token != self.state.token:
            raise SessionLost(f"the IP of its exit {lease.exit.label} was replaced")
        self.state.exit, self.state.token = lease.exit.id, lease.token
        table, now = self._broker.replica.bindings, self._broker.clock.now()
        old = table.get(lease.exit.key)
        sites = old.sites if old and old.session == self._owner else ()
        if not old or lease.site not in sites or old.until < now + self._ttl * 0.9:
            sites = sites if lease.site in sites else (*sites, lease.site)
            table.put(lease.exit.key, Binding(self._owner, sites, now + self._ttl), self._ttl)

    def unbind(self, anywhere: bool = False) -> None:
        """Free the exit. With `anywhere`, also one that a process bound before it died."""
        table, exit = self._broker.replica.bindings, self._broker.access.exits.by_id.get(self.state.exit)
        keys = [key for key, binding in table.items() if binding.session == self._owner] if anywhere else []
        for key in keys + ([exit.key] if exit else []):
            table.update(key, lambda old: None if old and old.session == self._owner else old, self._ttl)

    def begin(self) -> None:
        self.state.begun = True

    def end(self, reason: str) -> None:
        self.unbind()
        self.state = SessionState(restarts=self.restarts, lost=reason, owed=self.state.owed)

    def restart(self) -> None:
        self.state = SessionState(restarts=self.restarts + 1, owed=self.state.owed)

    def dump(self) -> bytes:
        """The state to commit; empty if there is none to keep. A session that has not begun lets go of its exit."""
        state = self.state
        if state.begun:
            state.jar = self.jar.dump()
        else:
            self.unbind()
            state.exit = state.token = ""
        return msgpack.encode(state) if state.begun or state.lost or state.restarts or self._stored else b""

"""A session's exit and cookies. They travel with its requests, and a note in the pool keeps others off the exit."""

from msgspec import Struct, msgpack

from crawler.broker import Binding, Broker, Exit, Lease, Need, ban_key, new_token, outlived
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
    first_sent: int = 0
    last_sent: int = 0
    """When its first request, and the last that was answered, left through its exit. On the store's clock."""
    own_token: str = ""
    """Used in place of the slot's `token`, whose age is unknown, if the vendor keeps an IP only for a time."""
    canary: bytes = b""
    """The latest GET that it was served. Sending that again tells a bad URL from a ban."""


class Session:
    """One session, during one attempt. Its state is loaded before the attempt and dumped after it."""

    def __init__(self, broker: Broker, name: str, state: bytes, ttl: float) -> None:
        self._broker, self._ttl = broker, int(ttl * 1000)
        self._owner = f"{broker.membership.me.job} {name}"
        self.state = msgpack.decode(state, type=SessionState) if state else SessionState()
        self._stored = bool(state)
        self._leased = 0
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

    @property
    def canary(self) -> bytes:
        return self.state.canary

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
        self._check_lifetime(exit)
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
        self._keep_ip(lease, lease.exit)
        self.state.exit, self.state.token = lease.exit.id, lease.token
        table, now = self._broker.replica.bindings, self._broker.clock.now()
        old = table.get(lease.exit.key)
        sites = old.sites if old and old.session == self._owner else ()
        if not old or lease.site not in sites or old.until < now + self._ttl * 0.9:
            sites = sites if lease.site in sites else (*sites, lease.site)
            table.put(lease.exit.key, Binding(self._owner, sites, now + self._ttl), self._ttl)

    def _keep_ip(self, lease: Lease, exit: Exit) -> None:
        state, proxy = self.state, exit.proxy
        if not (proxy.session_ttl or proxy.session_idle):
            return
        self._leased = self._broker.clock.now()
        if not state.exit:
            state.own_token = new_token(exit) if proxy.gateway else ""
            state.first_sent = state.last_sent = self._leased
        self._check_lifetime(exit)
        if state.own_token:
            lease.proxy = proxy.with_session(state.own_token)

    def _check_lifetime(self, exit: Exit) -> None:
        state, now = self.state, self._broker.clock.now()
        if limit := outlived(exit.proxy, (now - state.first_sent) / 1000, (now - state.last_sent) / 1000):
            raise SessionLost(f"its exit {exit.label} keeps an IP no longer than its {limit}")

    def unbind(self, anywhere: bool = False) -> None:
        """Free the exit. With `anywhere`, also one that a process bound before it died."""
        table, exit = self._broker.replica.bindings, self._broker.access.exits.by_id.get(self.state.exit)
        keys = [key for key, binding in table.items() if binding.session == self._owner] if anywhere else []
        for key in keys + ([exit.key] if exit else []):
            table.update(key, lambda old: None if old and old.session == self._owner else old, self._ttl)

    def begin(self) -> None:
        """The site has answered."""
        self.state.begun, self.state.last_sent = True, max(self.state.last_sent, self._leased)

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
            state.exit = state.token = state.own_token = ""
        return msgpack.encode(state) if state.begun or state.lost or state.restarts or self._stored else b""

"""Keeping an exit away from one site or from all for a while, and letting it back."""

from secrets import randbelow

from msgspec.structs import replace

from crawler.base.logs import get_logger
from crawler.broker.exits import Exit, Exits
from crawler.broker.notes import Cooldown, Trouble
from crawler.broker.pace import Pacer
from crawler.broker.replica import FOREVER, PoolReplica, Table
from crawler.proxies.sharding import scatter

BRIEF = 5000
"""An exit that is back within this many milliseconds is cooling down, and not out of use."""
_FIRST_DEAD, _LONGEST_DEAD = 5.0, 600.0
_LONGEST_BAN = 8
"""In multiples of `proxies.quarantine`."""
_MEMORY = 600_000
_ERRORS_TO_REST = _SESSIONS_TO_DOUBT = 3


def ban_key(exit: Exit, site: str) -> str:
    return f"{exit.key} {site}"


class Cooldowns:
    """Writes the notes that keep exits out, for every process of the pool."""

    def __init__(self, replica: PoolReplica, pacer: Pacer) -> None:
        self._replica, self._pacer = replica, pacer
        self._errors: dict[str, int] = {}

    def strike(self, exit: Exit, site: str, reason: str, seconds: float, warm: bool) -> Cooldown:
        """Count a refusal, and keep the exit from the site for a moment."""
        table, key, now = self._replica.bans, ban_key(exit, site), self._replica.clock.now()
        period = int(min(seconds, self._pacer.configured(site).quarantine) * 1000)
        last = table.get(key)
        if not last or last.kind != "outage":
            last = Cooldown("outage", reason, now, now, strikes=0, warm=warm)
        new = replace(last, reason=reason, until=now + period, strikes=last.strikes + 1, doubts=last.doubts + 1)
        table.put(key, new, period + _MEMORY)
        return new

    def quarantine(
        self, exit: Exit, site: str, kind: Trouble, reason: str, seconds: float | None = None, doubtful: bool = False
    ) -> Cooldown | None:
        """Keep an exit from a site, for a "ban" or a "limit". A gateway's that is banned gets a new IP instead.

        It is `doubtful` until `confirm`, if the fault may yet prove the site's.
        """
        if exit.proxy.rotating:
            return None
        if exit.proxy.gateway and kind == "ban":
            self.replace_ip(exit)
            self.pardon(exit, site)
            return None
        quarantine = self._pacer.configured(site).quarantine
        if seconds is not None:
            first = longest = seconds
        elif kind == "ban":
            first, longest = quarantine, quarantine * _LONGEST_BAN
        else:
            first, longest = max(1.0, self._pacer.of(site).interval / 500), quarantine
        return self._rest(self._replica.bans, ban_key(exit, site), kind, reason, first, longest, doubtful)

    def confirm(self, exit: Exit, site: str, served: int) -> bool:
        """A URL that the exit was refused has been `served` at this time. False if the exit is forgiven already.

        A page that came before the refusals, and was only accepted since, does not show that the site is well.
        """
        table, key = self._replica.bans, ban_key(exit, site)
        if (known := table.get(key)) and known.doubts and known.since <= served:
            ttl = max(0, known.until - self._replica.clock.now()) * 2 + _MEMORY
            table.update(key, lambda old: old and replace(old, doubts=max(0, old.doubts - 1)), ttl)
        return bool(known)

    def pardon_doubtful(self, site: str) -> None:
        """The site refuses everyone, so the quarantines that nothing has confirmed are its own fault."""
        soon = self._replica.clock.now() + BRIEF
        for key, cooldown in self._replica.bans.items():
            if cooldown.doubts and cooldown.until > soon and key.partition(" ")[2] == site:
                self._replica.bans.put(key, None, 0)

    def session_lost(self, exit: Exit, site: str, url: str, exits: Exits) -> None:
        """Note that a URL has cost a session its exit. Once it has cost three, their exits are pardoned.

        A session cannot try a page through another exit, so this is the only way to see that the URL is at fault.
        """
        table, key = self._replica.refusals, f"{scatter(url):x}"
        table.update(key, lambda old: tuple(dict.fromkeys([*(old or ()), exit.id]))[-_SESSIONS_TO_DOUBT:], _MEMORY)
        if len(ids := table.get(key) or ()) >= _SESSIONS_TO_DOUBT:
            for other in filter(None, map(exits.by_id.get, ids)):
                self.pardon(other, site)

    def replace_ip(self, exit: Exit) -> None:
        self._replica.tokens.put(exit.id, f"{randbelow(10**10):010}", FOREVER)

    def proxy_failed(self, exit: Exit, reason: str) -> None:
        """Keep a proxy from every site. When the rest ends, its lease lets one request try it."""
        self._errors.pop(exit.id, None)
        if self._rest(self._replica.dead, exit.id, "proxy", reason, _FIRST_DEAD, _LONGEST_DEAD).strikes == 1:
            get_logger().warning("Proxy failed, and is rested", proxy=exit.label, reason=reason)

    def stumbled(self, exit: Exit, reason: str) -> None:
        """Count an error that may be anyone's. A run of them rests the proxy."""
        self._errors[exit.id] = self._errors.get(exit.id, 0) + 1
        if self._errors[exit.id] >= _ERRORS_TO_REST:
            self.proxy_failed(exit, reason)

    def _rest(
        self,
        table: Table[Cooldown],
        key: str,
        kind: Trouble,
        reason: str,
        first: float,
        longest: float,
        doubtful: bool = False,
    ) -> Cooldown:
        now, old = self._replica.clock.now(), table.get(key)
        strikes = old.strikes + 1 if old and old.kind == kind else 1
        period = int(min(first * 2 ** min(strikes - 1, 20), longest) * 1000)
        rest = Cooldown(kind, reason, old.since if old else now, now + period, strikes, int(doubtful))
        table.put(key, rest, period + max(period, _MEMORY))
        return rest

    def pardon(self, exit: Exit, site: str) -> None:
        if self._replica.bans.get(ban_key(exit, site)):
            self._replica.bans.put(ban_key(exit, site), None, 0)

    def revive(self, exit: Exit) -> None:
        """The proxy carried a request, or its failure was not its own. That ends only a rest for failing."""
        self._errors.pop(exit.id, None)
        if self._replica.dead and (rest := self._replica.dead.get(exit.id)) and rest.kind == "proxy":
            self._replica.dead.put(exit.id, None, 0)

    def recovered(self, exit: Exit, site: str, served: int, early: bool = False) -> Cooldown | None:
        """Forget the strikes of an exit that was `served` since, and return them. A cooldown is cut only if `early`."""
        rest = self._replica.bans.get(ban_key(exit, site)) if self._replica.bans else None
        if not rest or rest.since > served or (rest.until > self._replica.clock.now() and not early):
            return None
        self.pardon(exit, site)
        return rest

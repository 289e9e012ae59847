"""Keeping an exit away from one site or from all for a while, and letting it back."""

from secrets import randbelow

from crawler.base.logs import get_logger
from crawler.broker.exits import Exit
from crawler.broker.notes import Cooldown, Trouble
from crawler.broker.pace import Pacer
from crawler.broker.replica import FOREVER, PoolReplica, Table

_FIRST_DEAD, _LONGEST_DEAD = 5.0, 600.0
_FIRST_OUTAGE = 60.0
_LONGEST_BAN = 8
"""In multiples of `proxies.quarantine`."""
_MEMORY = 600_000
_ERRORS_TO_REST = 3


def ban_key(exit: Exit, site: str) -> str:
    return f"{exit.key} {site}"


class Cooldowns:
    """Writes the notes that keep exits out, for every process of the pool."""

    def __init__(self, replica: PoolReplica, pacer: Pacer) -> None:
        self._replica, self._pacer = replica, pacer
        self._errors: dict[str, int] = {}

    def quarantine(
        self, exit: Exit, site: str, kind: Trouble, reason: str, seconds: float | None = None
    ) -> Cooldown | None:
        """Keep an exit from a site that refused it; or give it a new IP, if it is a gateway's."""
        if exit.proxy.rotating:
            return None
        if exit.proxy.gateway and kind == "ban":
            self.replace_ip(exit)
            return None
        quarantine = self._pacer.configured(site).quarantine
        if kind == "ban":
            first, longest = quarantine, quarantine * _LONGEST_BAN
        elif kind == "limit":
            first, longest = max(1.0, self._pacer.of(site).interval / 500), quarantine
        else:
            first, longest = _FIRST_OUTAGE, quarantine
        if seconds is not None:
            first = longest = seconds
        return self._rest(self._replica.bans, ban_key(exit, site), kind, reason, first, longest)

    def replace_ip(self, exit: Exit) -> None:
        self._replica.tokens.put(exit.id, f"{randbelow(10**10):010}", FOREVER)

    def proxy_failed(self, exit: Exit, reason: str) -> None:
        """Keep a proxy from every site. When the rest ends, its lease lets one request try it."""
        self._errors.pop(exit.id, None)
        if self._rest(self._replica.dead, exit.id, "proxy", reason, _FIRST_DEAD, _LONGEST_DEAD).strikes == 1:
            get_logger().warning("Proxy failed, and is rested", proxy=exit.label, reason=reason)

    def stumbled(self, exit: Exit, reason: str) -> bool:
        """Count an error that may be anyone's, and say whether the run of them has rested the proxy."""
        self._errors[exit.id] = self._errors.get(exit.id, 0) + 1
        if self._errors[exit.id] < _ERRORS_TO_REST:
            return False
        self.proxy_failed(exit, reason)
        return True

    def _rest(
        self, table: Table[Cooldown], key: str, kind: Trouble, reason: str, first: float, longest: float
    ) -> Cooldown:
        now, old = self._replica.clock.now(), table.get(key)
        strikes = old.strikes + 1 if old and old.kind == kind else 1
        period = int(min(first * 2 ** min(strikes - 1, 20), longest) * 1000)
        rest = Cooldown(kind, reason, old.since if old else now, now + period, strikes)
        table.put(key, rest, period + max(period, _MEMORY))
        return rest

    def pardon(self, exit: Exit, site: str) -> None:
        if self._replica.bans.get(ban_key(exit, site)):
            self._replica.bans.put(ban_key(exit, site), None, 0)

    def revive(self, exit: Exit) -> None:
        """The proxy carried a request, or its failure was not its own."""
        self._errors.pop(exit.id, None)
        if self._replica.dead and self._replica.dead.get(exit.id):
            self._replica.dead.put(exit.id, None, 0)

    def recovered(self, exit: Exit, site: str) -> int:
        """The site served the exit: forget its strikes, and return how long it was out."""
        rest = self._replica.bans.get(ban_key(exit, site)) if self._replica.bans else None
        now = self._replica.clock.now()
        if not rest or rest.until > now:
            return 0
        self.pardon(exit, site)
        return now - rest.since

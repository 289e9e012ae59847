"""Which exits this process may use for a need, going by the pool's lists and its replica."""

from crawler.broker.cooldowns import BRIEF, ban_key
from crawler.broker.exits import Exit, Exits, Wanted
from crawler.broker.lease import Need, NoExit
from crawler.broker.membership import Membership
from crawler.broker.replica import PoolReplica

_FENCE_CHECK = 500
PLENTY = 40


def no_exit_error(tier: str | None, country: str | None, site: str | None = None) -> NoExit:
    options = " ".join(
        f"{name}={value}" for name, value in (("tier", tier), ("country", country), ("sites", site)) if value
    )
    line = f"host:port:user:password {options}".rstrip()
    return NoExit(
        (f"The pool has no proxy with {options}." if options else "The pool is empty.")
        + f" Put a line such as `{line}` in a file, and give that to --proxies or to `crawler proxies add`;"
        + " or run with --direct."
    )


def _wanted(need: Need) -> Wanted:
    return Wanted(need.tier, need.country, need.session, need.schemes)


class Access:
    """Answers which exits suit a need, which of them are this process's to use, and which are barred just now."""

    def __init__(self, replica: PoolReplica, membership: Membership, direct: bool, only: set[str] | None) -> None:
        """With `only`, the exits with those keys are this process's whole share."""
        self.exits = Exits({})
        self._replica, self._membership, self._direct, self._only = replica, membership, direct, only
        self._shares: dict[int, list[Exit]] = {}

    def reset(self, exits: Exits | None = None) -> None:
        """The lists or the ring have changed. Lists that vanished with the store's data are kept."""
        if exits and exits.given:
            self.exits = exits
        self._shares.clear()

    def is_direct(self, tier: str | None, country: str | None) -> bool:
        return self._direct or not (tier or country or self.exits.given)

    def has(self, tier: str | None, country: str | None) -> bool:
        return self.is_direct(tier, country) or self.exits.has(tier, country)

    def check(self, need: Need) -> None:
        """Raise NoExit if the whole pool has nothing for this need."""
        if self.is_direct(need.tier, need.country) or self.suitable(need):
            return
        if others := {exit.proxy.scheme for exit in self.suitable(need._replace(schemes=()))}:
            raise NoExit(
                f"The pool has no {' or '.join(need.schemes)} proxy for this, only {' and '.join(sorted(others))}."
            )
        if self.suitable(need._replace(session=False)):
            raise NoExit(
                "A session cannot keep its IP on a proxy with rotating=true, and the pool has no other for it."
                " Use the vendor's sticky sessions, with {session} and slots= on the gateway's line."
            )
        raise no_exit_error(need.tier, need.country, need.site if self.exits.has(need.tier, need.country) else None)

    def suitable(self, need: Need) -> list[Exit]:
        """The exits of the whole pool that fit the need."""
        return self.exits.suitable(need.site, _wanted(need))

    def fits(self, exit: Exit, need: Need) -> bool:
        return self.exits.fits(exit, need.site, _wanted(need))

    def candidates(self, need: Need) -> list[Exit]:
        """The suitable exits that are in this process's share."""
        if need.exit:
            return [self.exits.by_id[need.exit]] if need.exit in self.exits.by_id else []
        suitable = self.suitable(need)
        if id(suitable) not in self._shares:
            only = self._only
            self._shares[id(suitable)] = (
                self._membership.share(suitable, self.exits) if only is None else [e for e in suitable if e.key in only]
            )
        return self._shares[id(suitable)]

    def cooling_until(self, exit: Exit, site: str) -> int:
        """The end of the exit's quarantine, or of its cooldown as a failed proxy; perhaps in the past."""
        replica = self._replica
        ban = replica.bans.get(ban_key(exit, site)) if replica.bans else None
        dead = replica.dead.get(exit.id) if replica.dead else None
        return max(ban.until if ban else 0, dead.until if dead else 0)

    def barred_until(self, exit: Exit, need: Need, now: int) -> int:
        """Until when the exit cannot serve this need; 0 if it can."""
        until = 0 if need.probe and need.exit else self.cooling_until(exit, need.site)
        binding = self._replica.bindings.get(exit.key) if self._replica.bindings else None
        if (
            binding
            and binding.session != need.owner
            and not need.probe
            and (need.session or need.site in binding.sites)
        ):
            until = max(until, binding.until)
        if until > now:
            return until
        return now + _FENCE_CHECK if self._membership.fenced and self._membership.fence(exit, self.exits) else 0

    def may_use(self, exit: Exit, need: Need) -> bool:
        return self.exits.serves(exit, need.site) and not self.barred_until(exit, need, self._replica.clock.now())

    def is_ours(self, exit: Exit, need: Need) -> bool:
        """Whether an exit that fits the need is in this process's share."""
        share = self.candidates(need._replace(exit=""))
        return len(share) == len(self.suitable(need)) or exit in share

    def count_usable(self, need: Need, enough: int = PLENTY) -> int:
        """How many suitable exits of the whole pool are in use or about to be again, up to `enough`."""
        if self.is_direct(need.tier, need.country):
            return 0
        suitable = self.suitable(need)
        if self._membership.me.shard or self._only is not None:
            suitable = self.candidates(Need(need.site, need.tier, need.country, need.session))
        now, usable = self._replica.clock.now(), 0
        for exit in suitable:
            dead, ban = self._replica.dead.get(exit.id), self._replica.bans.get(ban_key(exit, need.site))
            if not (dead and dead.until > now) and not (ban and ban.until > now + (ban.kind == "outage") * BRIEF):
                usable += PLENTY if exit.replaceable else 1
                if usable >= enough:
                    return enough
        return usable

"""Which processes are members of a pool, and which exits each may use.

A member that loses Redis goes on working with a share of the exits. The others keep out of that share meanwhile:
it is *fenced*.
"""

from collections.abc import Callable

from msgspec.structs import replace

from crawler.broker.exits import Exit, Exits
from crawler.broker.node import Node
from crawler.broker.notes import Member
from crawler.broker.replica import FOREVER, PoolReplica
from crawler.proxies.sharding import divide, favourite

_FENCE_GRACE = 2000


def fence_end(member: Member, silent_since: int) -> int:
    """When a silent member's share is free again.

    The member waits one `ttl` for others' leases, works for its window, and has another `ttl` to stop.
    """
    return silent_since + (2 * member.ttl + member.window + _FENCE_GRACE if member.window else 0)


def owns(id: str, member: Member, exit: Exit, exits: Exits) -> bool:
    """Whether an exit is in the share that a member may use while it is silent."""
    if member.shard and exit.key not in exits.shard(member.strategy, member.shard):
        return False
    return favourite(exit.key, member.view) == id


class Membership:
    """The pool's members as this process sees them: itself, the live ones, and the silent ones that are fenced."""

    def __init__(
        self, replica: PoolReplica, node: Node, me: Member, on_change: Callable[[], None] = lambda: None
    ) -> None:
        self.id = node.member
        self.me = replace(me, view=(self.id,))
        self.live: dict[str, Member] = {self.id: self.me}
        self.fenced: dict[str, tuple[Member, int]] = {}
        """Silent members that may be at work on their share, and since when."""
        self._replica, self._node, self._on_change = replica, node, on_change
        self._death_listeners: list[Callable[[str, Member], None]] = []
        self._stale = True
        self._silent: dict[str, int] = {}
        self._found_dead: dict[str, int] = {}
        replica.members.subscribe(self._member_changed)

    def subscribe_to_deaths(self, listener: Callable[[str, Member], None]) -> None:
        """Call `listener` with the id and the note of each member that this process finds dead."""
        self._death_listeners.append(listener)

    def _member_changed(self, id: str) -> None:
        self._stale = True

    @property
    def colleagues(self) -> list[str]:
        """The live members of this job, this one among them."""
        return [id for id, member in self.live.items() if member.job == self.me.job]

    def refresh(self, alive: bool) -> None:
        """Follow the replica, and keep this member's own note in step with it.

        Unless it is `alive`, its share stays as published: it may be at work there, with the others keeping out.
        """
        replica = self._replica
        if replica.behind or not (self._stale or replica.silent != self._silent):
            return
        self._silent = replica.silent
        members = dict(replica.members.items()) | {self.id: self.me}
        if alive:
            view = tuple(sorted(id for id, member in members.items() if member.shard == self.me.shard))
            self.me = members[self.id] = replace(self.me, view=view, parts=len(members))
        if replica.members.get(self.id) != self.me:
            replica.members.put(self.id, self.me, FOREVER)
        self._stale = not alive
        silent = {id: since for id, since in replica.silent.items() if id in members and id != self.id}
        self.live = {id: member for id, member in members.items() if id not in silent}
        self.fenced = {id: (members[id], since) for id, since in silent.items() if members[id].window}
        self._on_change()

    def remove_dead(self, gap: int) -> list[str]:
        """Remove the members that are gone for good, and return their ids.

        One that may have been working alone stays fenced for another `gap` ms, as its exits may just have sent.
        """
        replica, now = self._replica, self._replica.clock.now()
        members = dict(replica.members.items())
        self._found_dead = {
            id: self._found_dead.get(id, now)
            for id, member in members.items()
            if self._node.sees_dead(id, member.realm)
        }
        alone = {id for id, (member, since) in self.fenced.items() if since + member.ttl <= now}
        dead = [id for id, found in self._found_dead.items() if id not in alone or found + gap <= now]
        dead += [
            id
            for id, since in replica.silent.items()
            if id not in dead and id != self.id and (id not in members or fence_end(members[id], since) <= now)
        ]
        for id in dead:
            if id in members:
                replica.members.put(id, None, 0)
                for listener in self._death_listeners:
                    listener(id, members[id])
        return dead

    def fence(self, exit: Exit, exits: Exits) -> tuple[Member, int] | None:
        """The silent member that may be using this exit, if any."""
        for id, (member, since) in self.fenced.items():
            if owns(id, member, exit, exits):
                return member, since
        return None

    @property
    def free_rate(self) -> float:
        """The part of each site's rate that no silent member may be using."""
        return max(0.0, round(1 - sum(1 / member.parts for member, _ in self.fenced.values()), 6))

    def share(self, suitable: list[Exit], exits: Exits) -> list[Exit]:
        """Those of the exits that this member's strategy lets it use."""
        if self.me.shard:
            keys = exits.shard(self.me.strategy, self.me.shard)
            return [exit for exit in suitable if exit.key in keys]
        if self.me.strategy == "ring" and suitable:
            # By node, not by member, so that a restart keeps its exits.
            nodes = {f"{self.live[id].node} {self.live[id].realm}": id for id in sorted(self.colleagues)}
            division = divide((exit.key for exit in suitable), sorted(nodes))
            mine = f"{self.me.node} {self.me.realm}"
            return [exit for exit in suitable if division[exit.key] == mine]
        return suitable

    def fallback_share(self, exits: Exits) -> tuple[set[str], float]:
        """The keys, and the part of each rate, that are surely this member's alone once it is silent.

        The others keep out of the share that its last confirmed note, or the one being sent, describes. A
        member that had not heard of this one when it fell silent may be using more than its own share.
        """
        confirmed = self._replica.members.confirmed(self.id)
        if not confirmed:
            return set(), 0.0
        me = replace(self.me, view=tuple({*self.me.view, *confirmed.view}))
        others = {id: member for id, member in self._replica.members.items() if id != self.id and member.window}
        unaware = [(id, member) for id, member in others.items() if self.id not in member.view]
        keys = {
            exit.key
            for exit in exits.all
            if owns(self.id, me, exit, exits) and not any(owns(*other, exit, exits) for other in unaware)
        }
        left = round(1 - sum(1 / member.parts for member in others.values()), 6)
        return keys, max(0.0, min(1 / max(me.parts, confirmed.parts), left))

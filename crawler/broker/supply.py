"""Which exits are free in this process, and which wait queues are in line for those that are not."""

from heapq import heappop, heappush
from math import inf

from crawler.broker.exits import Exit
from crawler.broker.wait_queue import Line


class Supply:
    """The exits that suit one kind of need. The wait queues of all sites with that kind of need share it."""

    def __init__(self, exits: list[Exit], taken: set[str]) -> None:
        self.exits = exits
        self.free = {exit: None for exit in exits if exit.key not in taken}
        self.freed: set[Exit] = set()
        """The free exits that the line has yet to be offered."""
        self.line = Line()


class Supplies:
    """Keeps the supplies in step, since one exit may be in several."""

    def __init__(self) -> None:
        self.replenished: dict[Supply, None] = {}
        """Those with freed exits, and a line to offer them to."""
        self.elsewhere: set[str] = set()
        """The keys that another process was just found to hold."""
        self._taken: set[str] = set()
        """Those, and the keys that this process holds or has on offer."""
        self._retries: list[tuple[int, str]] = []
        self._by_list: dict[int, Supply] = {}
        self._by_key: dict[str, list[tuple[Supply, Exit]]] = {}

    def of(self, exits: list[Exit]) -> Supply:
        """The supply for a list of exits. Needs that have the very same list have the same supply."""
        supply = self._by_list.get(id(exits))
        if not supply:
            supply = self._by_list[id(exits)] = Supply(exits, self._taken)
            for exit in exits:
                self._by_key.setdefault(exit.key, []).append((supply, exit))
        return supply

    def discard(self, supply: Supply) -> None:
        del self._by_list[id(supply.exits)]
        self.replenished.pop(supply, None)
        for exit in supply.exits:
            self._by_key[exit.key].remove((supply, exit))

    def clear(self) -> None:
        """Forget the supplies, but not which exits are taken."""
        self._by_list, self._by_key, self.replenished = {}, {}, {}

    def has(self, supply: Supply, key: str) -> bool:
        return any(holder is supply for holder, _ in self._by_key.get(key, ()))

    def take(self, key: str) -> None:
        self._taken.add(key)
        for supply, exit in self._by_key[key]:
            del supply.free[exit]
            supply.freed.discard(exit)

    def free(self, key: str) -> None:
        self._taken.discard(key)
        for supply, exit in self._by_key.get(key, ()):
            supply.free[exit] = None
            if supply.line.first():
                supply.freed.add(exit)
                self.replenished[supply] = None

    def held_elsewhere(self, key: str, retry: int) -> None:
        """Another process has this exit, so it stays taken for all sites until `retry`."""
        self.elsewhere.add(key)
        heappush(self._retries, (retry, key))

    @property
    def next_retry(self) -> float:
        return self._retries[0][0] if self._retries else inf

    def retry(self, now: int) -> None:
        while self.next_retry <= now:
            _, key = heappop(self._retries)
            self.elsewhere.discard(key)
            self.free(key)

    def lines(self) -> list[Line]:
        """The lines that still have a freed exit to be offered."""
        for supply in [supply for supply in self.replenished if not (supply.freed and supply.line.first())]:
            supply.freed.clear()
            del self.replenished[supply]
        return [supply.line for supply in self.replenished]

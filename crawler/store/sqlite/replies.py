"""Each member's last reply, which makes a batch repeatable."""

from collections.abc import Hashable
from typing import Generic, TypeVar

T = TypeVar("T")


class Replies(Generic[T]):
    """Each member's last reply. Memory will do: a member lives in one process, and SQLite loses no reply."""

    def __init__(self) -> None:
        self._last: dict[Hashable, tuple[int, T]] = {}

    def recall(self, sender: Hashable, seq: int) -> T | None:
        last = self._last.get(sender)
        return last[1] if last and seq <= last[0] else None

    def keep(self, sender: Hashable, seq: int, reply: T) -> T:
        if self.recall(sender, seq) is None:
            self._last[sender] = (seq, reply)
        return reply

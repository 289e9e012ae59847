"""The names of a job's or a pool's keys, and which of them its scripts declare."""

from collections.abc import Iterable

# While a Cluster moves a slot, the slot's keys lie on two servers. A script would then see only some of them, or fail
# halfway through its writes. But neither server starts a script that declares several keys of which one is missing.
# So every script declares this key, which is never written, and waits for the move to end.
_NEVER_WRITTEN = "absent"


class Keys:
    """A root key and the keys that extend it. They share its hash tag, and so a slot."""

    def __init__(self, root: str, names: Iterable[str]) -> None:
        self.root = root
        self._fixed = (root.encode(), *(self.of(name).encode() for name in (*names, _NEVER_WRITTEN)))

    def of(self, name: str) -> str:
        return f"{self.root}:{name}"

    def declared(self, more: Iterable[str] = ()) -> tuple[bytes, ...]:
        """A script's KEYS: the root, the fixed keys, and `more` that this call needs."""
        return (*self._fixed, *(self.of(name).encode() for name in more))

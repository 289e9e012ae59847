"""A dict as a memory of limited size."""

from typing import TypeVar

Key = TypeVar("Key")
Value = TypeVar("Value")


def keep_latest(table: dict[Key, Value], key: Key, value: Value, most: int) -> Value:
    """Store `value` as the table's last entry, and return it. With more than `most` entries, the first is dropped."""
    table.pop(key, None)
    table[key] = value
    if len(table) > most:
        del table[next(iter(table))]
    return value

"""A finding: one thing that holds a job back, and what to do about it."""

from typing import Literal, get_args

from msgspec import Struct

Code = Literal[
    "job_paused",
    "failed_check",
    "failing",
    "trouble",
    "no_nodes",
    "no_exit",
    "site_paused",
    "robots",
    "no_answer",
    "bans_rose",
    "disagreement",
    "fenced",
    "pool",
    "slowdown",
    "rate",
    "cpu",
    "concurrency",
    "node_lost",
    "retrying",
]
"""Most important first."""
CODES: tuple[Code, ...] = get_args(Code)
_WARNINGS = ("no_answer", "bans_rose", "disagreement", "fenced", "slowdown", "node_lost")


class Finding(Struct, frozen=True):
    """One thing that holds a job back. In `remedy`, what stands between backticks is a command to paste."""

    code: Code
    text: str
    remedy: str
    site: str = ""
    standstill: bool = False
    """It lets nothing through, though its code need not mean that."""
    urges_speed: bool = False
    """Its remedy is to go faster, which is bad advice for a job that is in trouble."""

    @property
    def level(self) -> Literal["stopped", "warning", "limit"]:
        """A limit is no fault: something always sets the pace."""
        if self.standstill or CODES.index(self.code) <= CODES.index("robots"):
            return "stopped"
        return "warning" if self.code in _WARNINGS else "limit"

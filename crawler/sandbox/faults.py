"""What goes wrong for some of a shop's visits: which ones, for how long, and what they get."""

import math
import random
import re
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import KW_ONLY, dataclass, field
from statistics import NormalDist

from crawler.base.errors import UsageError
from crawler.sandbox.messages import Reply, Visit

Answer = Reply | Callable[[Visit], Reply]


@dataclass(eq=False, slots=True)
class Fault:
    """Gives `answer` in place of the page, to the visits that meet all its conditions."""

    answer: Answer | Sequence[Answer]
    """Of several, one is drawn for each visit."""
    _: KW_ONLY
    share: float = 1.0
    """The chance that it strikes a visit."""
    ips: Collection[str] | None = None
    paths: str | None = None
    """A regular expression that the whole path must match."""
    after: int = 0
    """How many such visits it lets through first."""
    lasts: float = math.inf
    """Seconds, from its first strike."""
    seed: int = 0

    struck: int = field(default=0, init=False)
    began: float | None = field(default=None, init=False)
    """When it first struck, on the clock of `Visit.arrived`."""
    _seen: int = field(default=0, init=False, repr=False)
    _tries: Counter[str] = field(default_factory=Counter, init=False, repr=False)

    def __post_init__(self) -> None:
        if not 0 <= self.share <= 1:
            raise UsageError(f"Fault: share is {self.share!r}. Give a number from 0 to 1, such as 0.05 for 5%.")
        if isinstance(self.ips, str):
            self.ips = {self.ips}
        answers = self._answers()
        if not answers or not all(isinstance(answer, Reply) or callable(answer) for answer in answers):
            raise UsageError(f"Fault: answer is {self.answer!r}. Give a Reply, a function of the visit, or a list.")
        try:
            re.compile(self.paths or "")
        except re.error as error:
            raise UsageError(f"Fault: paths is {self.paths!r}, which is no regular expression: {error}.") from None

    def strike(self, visit: Visit) -> Reply | None:
        """What the visit gets, or None if it is spared."""
        if not self._applies_to(visit):
            return None
        self._seen += 1
        if self._seen <= self.after:
            return None
        # The dice depend on the request alone, so the order in which requests arrive changes nothing.
        request = f"{visit.site} {visit.target}"
        self._tries[request] += 1
        dice = random.Random(f"{self.seed} {request} {self._tries[request]}")
        if dice.random() >= self.share:
            return None
        self.struck += 1
        if self.began is None:
            self.began = visit.arrived
        answer = dice.choice(self._answers())
        return answer(visit) if callable(answer) else answer

    def _answers(self) -> Sequence[Answer]:
        return self.answer if isinstance(self.answer, Sequence) else [self.answer]

    def _applies_to(self, visit: Visit) -> bool:
        return (
            (self.began is None or visit.arrived < self.began + self.lasts)
            and (self.ips is None or visit.ip in self.ips)
            and (self.paths is None or re.fullmatch(self.paths, visit.path) is not None)
        )


def log_normal(median: float, p99: float, seed: int = 0) -> Callable[[Visit], float]:
    """A `latency` with a long tail: half of the replies take over `median` seconds, and one in 100 over `p99`."""
    if not 0 < median <= p99:
        raise UsageError(f"log_normal: median is {median} and p99 is {p99}. Give 0 < median <= p99.")
    dice, spread = random.Random(seed), math.log(p99 / median) / NormalDist().inv_cdf(0.99)
    return lambda visit: dice.lognormvariate(math.log(median), spread)

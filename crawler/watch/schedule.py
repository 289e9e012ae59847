"""When rounds are due, and what they are called. Pure: times are seconds since the epoch, given by the caller."""

from datetime import UTC, datetime, tzinfo
from math import floor
from typing import Protocol
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from cronsim import CronSim, CronSimError

from crawler.base.errors import UsageError
from crawler.settings.values import parse_duration

_SHORTHANDS = {"@hourly": "0 * * * *", "@daily": "0 0 * * *", "@weekly": "0 0 * * 0", "@monthly": "0 0 1 * *"}
_LONGEST_PERIOD = 366 * 86400


class Schedule(Protocol):
    """A series of slots, each known by the second at which it begins."""

    def first(self, now: float) -> int:
        """The slot of the first round of a command that starts now."""

    def after(self, moment: float) -> int:
        """The first slot that begins after this moment."""


class Every:
    """Slots are counted from the epoch, so that all hosts agree on them: `6h` is 00:00, 06:00... in UTC."""

    def __init__(self, period: str) -> None:
        try:
            seconds = parse_duration(period)
        except UsageError as error:
            raise UsageError(f"--every: {error}.") from None
        if not 1 <= seconds <= _LONGEST_PERIOD or seconds % 1:
            raise UsageError(f"--every takes whole seconds, from 1s to a year, such as 30m or 6h; it got {period!r}.")
        self._period = int(seconds)

    def first(self, now: float) -> int:
        return floor(now / self._period) * self._period

    def after(self, moment: float) -> int:
        return self.first(moment) + self._period


class Cron:
    """Slots by a cron expression, in a time zone or else the host's own."""

    def __init__(self, expression: str, timezone: str | None = None) -> None:
        self._expression = _SHORTHANDS.get(expression.strip().lower(), expression)
        self._zone = _zone(timezone) if timezone else None
        try:
            next(CronSim(self._expression, datetime(2000, 1, 1)))
        except (CronSimError, StopIteration) as error:
            raise UsageError(
                f"Cannot use --cron {expression!r}: {str(error).lower() or 'it never comes'}. Give minute, hour, day,"
                ' month and weekday in quotes, such as "0 7 * * *" for 07:00 every day.'
            ) from None

    def first(self, now: float) -> int:
        return self.after(now)

    def after(self, moment: float) -> int:
        times = CronSim(self._expression, datetime.fromtimestamp(moment, self._zone))
        # In the hour that is lived twice, the next time on the clock may be one that has passed.
        return next(slot for slot in (int(time.timestamp()) for time in times) if slot > moment)


def schedule_of(every: str | None, cron: str | None, timezone: str | None) -> Schedule:
    if every is not None and cron is not None:
        raise UsageError("Give --every or --cron, not both.")
    if timezone is not None and cron is None:
        raise UsageError('--timezone goes with --cron, as in --cron "0 7 * * *" --timezone Europe/Moscow.')
    return Cron(cron or "", timezone) if every is None else Every(every)


def latest_due(schedule: Schedule, slot: int, now: float) -> int:
    """The last slot that has begun, given one that has. Those between them are missed, and are not made up for."""
    # By halving, as a host that slept for a month may have missed millions.
    low, high = slot, floor(now)
    while low < high:
        middle = (low + high) // 2
        found = schedule.after(middle)
        low, high = (found, high) if found <= now else (low, middle)
    return low


def slot_name(slot: int) -> str:
    """In UTC, so that names sort by time, and no change of the clocks gives two slots one name."""
    time = datetime.fromtimestamp(slot, UTC)
    return f"{time:%Y%m%dT%H%M%S}Z"


def slot_of(job: str) -> int:
    """The slot with which a round's name ends."""
    return int(datetime.fromisoformat(job.rpartition(".")[2]).timestamp())


def _zone(name: str) -> tzinfo:
    try:
        return ZoneInfo("UTC" if name.upper() == "UTC" else name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise UsageError(
            f"There is no time zone {name!r} on this host. Write it as Europe/Moscow or UTC;"
            " if the host has no list of zones, run: pip install tzdata"
        ) from None

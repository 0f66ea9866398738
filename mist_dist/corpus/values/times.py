"""The time axis: the user's numbers or dates on one side, floats on the other."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from mist_dist.corpus.columns import to_arrow
from mist_dist.corpus.values.dates import Reading, ambiguous, day_orders, joined_orders, read_times
from mist_dist.corpus.values.zones import needs_usual_zones
from mist_dist.errors import InputError, quoted, require, require_choice

# Each period's numpy unit, its length in that unit, and one of its starts: weeks begin on Monday.
PERIODS = {
    "day": ("D", 1, "1970-01-01"),
    "week": ("D", 7, "1970-01-05"),
    "month": ("M", 1, "1970-01"),
    "quarter": ("M", 3, "1970-01"),
    "year": ("Y", 1, "1970"),
}
MOST_TICKS = 20_000  # in a corpus's span, unless it has more days than that
TICKS_A_YEAR = {"s": 31_557_600, "m": 525_960, "h": 8766}
YEARS = (500, 3000)  # numbers that all lie in this range are taken for years
MOST_GRID_POINTS = 1_000_000
# Ranges in which plain numbers are more likely something else, and what to do if they are.
LOOKALIKES = {
    (1.4, 2.1): "years with a thousands point, remove the point",
    (10_000, 60_000): "spreadsheet dates, set data.date_format=excel",
    (190_001, 210_053): "years and weeks, write them as 2020-W14",
    (1e8, 4e9): "Unix seconds, set data.date_format=unix",
    (1e11, 4e12): "Unix milliseconds, set data.date_format=unix_ms",
    (1e13, 3e13): "dates with a time of day, set data.date_format=%Y%m%d%H%M%S",
}


@dataclass(frozen=True)
class TimeAxis:
    """Numbers stay as they are, and dates become fractional years.

    Attributes:
        kind: "none", "integer", "number", "date" or "timestamp".
        zone: of timestamps that had one; UTC if they had several.
        whole_days: timestamps that all fall on midnight.
        years: numbers that look like years, among which a date can be placed.
        usual_zones: zones such as CST have their usual offsets, and are not just local time.
    """

    kind: str = "none"
    zone: str | None = None
    whole_days: bool = False
    years: bool = False
    date_format: str | None = None
    day_first: bool | None = None
    usual_zones: bool = False

    @property
    def in_years(self) -> bool:
        return self.is_calendar or self.years

    @property
    def is_calendar(self) -> bool:
        return self.kind in ("date", "timestamp")

    def parse(self, values: Any, *, allow_missing: bool = False) -> np.ndarray:
        """A time or an array of them as (n,) float64. A missing one is refused, or else NaN."""
        if isinstance(values, np.generic | np.ndarray):
            values = np.atleast_1d(values)
        elif isinstance(values, str) or not hasattr(values, "__len__"):
            values = [values]
        array = to_arrow(values)
        if self.kind == "none":
            return np.zeros(len(array))
        reading = read_times(array, self.date_format, self.day_first, self.usual_zones)
        times = self._place_numbers(reading.numbers)
        if reading.moments is not None:
            if not self.in_years:
                example = quoted(str(array[int(np.isnat(reading.moments).argmin())]))
                raise InputError(f"the corpus's times are plain numbers, not dates like {example}")
            times = np.where(np.isnat(reading.moments), times, _to_years(self._in_utc(reading)))
        if np.isinf(times).any():
            raise InputError("a time is infinite")
        if not allow_missing and np.isnan(times).any():
            raise InputError(f"the time at position {np.isnan(times).argmax()} is missing")
        return times

    def show(self, times: Any) -> np.ndarray:
        """Floats as (n,) values of the type that the corpus had. Without a time, they are None."""
        times = np.atleast_1d(np.asarray(times, np.float64))
        if self.kind == "none":
            return np.full(len(times), None)
        if self.kind == "integer" and not np.isnan(times).any():
            return np.rint(times).astype(np.int64)
        if not self.is_calendar:
            return times
        clock = self._wall_clock(times)
        if self.kind == "date" or self.whole_days:
            days = (clock + np.timedelta64(12, "h")).astype("M8[D]")
            if self.kind == "date":
                return days.astype(object)
            return days.astype("M8[us]")
        if self.zone is None:
            return clock
        return pd.DatetimeIndex(_to_moments(times), tz="UTC").tz_convert(self.zone).to_numpy(object)

    def grid(
        self, start: float, end: float, by: str | None = None, points: int = 100
    ) -> np.ndarray:
        """Both ends and times between, all of which `show` renders exactly and distinctly.

        They are the starts of each day, month or year, or else up to `points` evenly spaced.
        """
        if self.kind == "none":
            return np.zeros(1)
        ends = self.parse(self.show([start, end]))
        if by is None:
            inner = np.linspace(ends[0], ends[1], points)[1:-1]
            if self.kind == "timestamp" and not self.whole_days:
                unit = "m" if (ends[1] - ends[0]) * 365 * 24 > points else "s"
                inner = _to_years(_to_moments(inner).astype(f"M8[{unit}]"))
            inner = self.parse(self.show(inner))
        else:
            inner = self.period_edges(ends[0], ends[1], by)
        return np.unique(np.append(ends, inner[(inner > ends[0]) & (inner < ends[1])]))

    def period_edges(self, start: float, end: float, by: str) -> np.ndarray:
        """The start of each calendar period that meets [start, end], and of the one after."""
        require_choice("by", by, *PERIODS)
        if not self.is_calendar:
            allowed = "year" if self.years or YEARS[0] <= start <= end <= YEARS[1] else "left out"
            require(by == allowed, "by", f"{allowed} when times are not dates", by)
            return np.arange(np.floor(start), np.floor(end) + 2)
        unit, length, origin = PERIODS[by]
        moments, zero = self._wall_clock(np.array([start, end])), np.datetime64(origin)
        first, last = (moments.astype(f"M8[{unit}]") - zero).astype(np.int64) // length
        require(
            last - first < MOST_GRID_POINTS,
            "by",
            f"a period that gives under {MOST_GRID_POINTS:,} times",
            by,
        )
        clock = (zero + (length * np.arange(first, last + 2)).astype(f"m8[{unit}]")).astype(
            "M8[us]"
        )
        return _to_years(clock if self.zone is None else self._localize(clock))

    def ticks(self, times: np.ndarray, span: float) -> np.ndarray:
        """A label that close times share, and that never spans two calendar periods.

        Infinity stays as it is. Ticks are days, or shorter where the corpus's `span` is.
        """
        if self.kind == "timestamp":
            unit = next((u for u, rate in TICKS_A_YEAR.items() if rate * span < MOST_TICKS), "D")
            known = np.where(np.isfinite(times), times, np.nan)
            ticks = self._wall_clock(known).astype(f"M8[{unit}]").astype(np.int64)
            return np.where(np.isfinite(times), ticks, times)
        width = 2 ** np.ceil(np.log2(span / MOST_TICKS))
        return times if self.kind == "date" else np.floor(times / width)

    def _place_numbers(self, numbers: np.ndarray) -> np.ndarray:
        """Among dates, 1950 is the start of that year and 19500630 a day in it."""
        if not self.is_calendar or np.isnan(numbers).all():
            return numbers
        days = _compact_dates(numbers)
        stray = np.isnat(days) & ((numbers < 1) | (numbers >= 10_000))
        if stray.any():
            raise InputError(f"{numbers[stray][0]:.15g} is not a year, and the times are dates")
        years = np.where(np.isnat(days), numbers, _to_years(days))
        return years if self.zone is None else _to_years(self._localize(_to_moments(years)))

    def _in_utc(self, reading: Reading) -> np.ndarray:
        """Moments without a zone are taken to be in the axis's."""
        assert reading.moments is not None and reading.zoned is not None
        if self.zone is None or reading.zoned.all():
            return reading.moments
        return np.where(reading.zoned, reading.moments, self._localize(reading.moments))

    def _localize(self, clock: np.ndarray) -> np.ndarray:
        summer = np.ones(len(clock), bool)
        local = pd.DatetimeIndex(clock).tz_localize(self.zone, summer, "shift_forward")
        return local.tz_convert(None).to_numpy()

    def _wall_clock(self, times: np.ndarray) -> np.ndarray:
        moments = _to_moments(times)
        if self.zone is None:
            return moments
        local = pd.DatetimeIndex(moments, tz="UTC").tz_convert(self.zone)
        return local.tz_localize(None).to_numpy()


class AxisFinder:
    """Finds the axis of a column that arrives in pieces: one late date can settle the day order."""

    def __init__(self, date_format: str | None = None, day_first: bool | None = None) -> None:
        self.spelling = TimeAxis(date_format=date_format, day_first=day_first)
        self.orders: dict[bool | None, str] = {}
        self.zones: set[str] = set()
        self.zone_names: set[str] = set()
        self.lowest, self.highest = np.inf, -np.inf
        self.dated = self.clock = False
        self.whole_numbers = self.whole_days = self.compact_dates = True

    def add(self, values: pa.Array) -> np.ndarray:
        """Take note of more values, and return a mask of those that are not missing."""
        date_format, day_first = self.spelling.date_format, self.spelling.day_first
        if date_format is None and day_first is None:
            self.orders = joined_orders(self.orders, day_orders(values))
            day_first = True in self.orders
        reading = read_times(values, date_format, day_first)
        present = ~np.isnan(reading.numbers)
        if present.any():
            numbers = reading.numbers if present.all() else reading.numbers[present]
            self.lowest = min(self.lowest, numbers.min())
            self.highest = max(self.highest, numbers.max())
            self.whole_numbers &= bool((numbers == np.rint(numbers)).all())
            self.compact_dates &= self.lowest > 1e5 and not np.isnat(_compact_dates(numbers)).any()
        if reading.moments is not None:
            moments = reading.moments[~np.isnat(reading.moments)]
            self.dated |= len(moments) > 0
            self.clock |= reading.clock
            self.zones |= reading.zones
            self.zone_names |= reading.zone_names
            self.whole_days &= bool((moments == moments.astype("M8[D]")).all())
            present |= ~np.isnat(reading.moments)
        return present

    def join(self, later: AxisFinder) -> None:
        """As if this one had been given its values too."""
        self.orders = joined_orders(self.orders, later.orders)
        self.lowest, self.highest = min(self.lowest, later.lowest), max(self.highest, later.highest)
        self.zones |= later.zones
        self.zone_names |= later.zone_names
        self.dated |= later.dated
        self.clock |= later.clock
        self.whole_numbers &= later.whole_numbers
        self.whole_days &= later.whole_days
        self.compact_dates &= later.compact_dates

    def doubt(self) -> str | None:
        """A warning, if the times are taken as plain numbers but look like dates."""
        for (low, high), remedy in LOOKALIKES.items():
            if (
                not (self.dated or self.compact_dates)
                and low <= self.lowest <= self.highest <= high
            ):
                return f"The times are taken as plain numbers. If they are {remedy}."
        return None

    def axis(self) -> TimeAxis:
        axis = self.spelling
        if self.orders:
            if set(self.orders) == {None}:
                raise ambiguous(self.orders[None])
            axis = replace(axis, day_first=True in self.orders)
        if needs_usual_zones(self.zone_names, bool(self.zones)):
            return replace(axis, kind="timestamp", zone="UTC", usual_zones=True)
        if self.zones:
            return replace(
                axis, kind="timestamp", zone=min(self.zones) if len(self.zones) == 1 else "UTC"
            )
        if self.dated and self.clock:
            return replace(axis, kind="timestamp", whole_days=self.whole_days)
        numbered = self.lowest <= self.highest
        if self.dated or (numbered and self.compact_dates):
            return replace(axis, kind="date")
        if not numbered:
            return axis
        whole = self.whole_numbers and max(-self.lowest, self.highest) < 2**63
        years = bool(YEARS[0] <= self.lowest and self.highest <= YEARS[1])
        return replace(axis, kind="integer" if whole else "number", years=years)


def _compact_dates(numbers: np.ndarray) -> np.ndarray:
    """The day that a number such as 20200315 spells, the first of the month 202003, or NaT."""
    numbers = np.where((numbers > 150_000) & (numbers < 210_000), numbers * 100 + 1, numbers)
    possible = (numbers > 1e7) & (numbers < 3e7) & (numbers == np.rint(numbers))
    digits = np.where(possible, numbers, 0).astype(np.int64)
    year, month, day = digits // 10_000, digits // 100 % 100, digits % 100
    months = ((year - 1970) * 12 + month - 1).astype("M8[M]")
    days = months.astype("M8[D]") + (day - 1).astype("m8[D]")
    real = possible & (month >= 1) & (month <= 12) & (days.astype("M8[M]") == months)
    return np.where(real, days, np.datetime64("NaT", "D"))


def _year_span(years: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    start = years.astype("M8[us]")
    return start, (years + np.timedelta64(1, "Y")).astype("M8[us]") - start


def _to_years(moments: np.ndarray) -> np.ndarray:
    years = moments.astype("M8[Y]")
    start, length = _year_span(years)
    return (years.astype(np.int64) + 1970.0) + (moments - start) / length


def _to_moments(times: np.ndarray) -> np.ndarray:
    """To the millisecond, which a fractional year in float64 resolves with room to spare."""
    known = np.nan_to_num(times, nan=1970)
    start, length = _year_span((np.floor(known).astype(np.int64) - 1970).astype("M8[Y]"))
    milliseconds = np.rint(known % 1 * (length / np.timedelta64(1, "ms"))).astype("m8[ms]")
    return np.where(np.isnan(times), np.datetime64("NaT", "us"), start + milliseconds)

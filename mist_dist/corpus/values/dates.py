"""Reading numbers and dates, however they are spelt."""

import re
import unicodedata
import warnings
from dataclasses import dataclass, replace
from datetime import date, datetime
from functools import lru_cache, partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from dateutil import parser

from mist_dist.corpus.columns import NO_TEXT, filled_text, matches
from mist_dist.corpus.values.calendars import in_english
from mist_dist.corpus.values.numerals import read_numbers
from mist_dist.corpus.values.zones import zone_of
from mist_dist.errors import InputError, quoted
from mist_dist.settings.data import COUNTED_DATES

NO_MOMENT = np.datetime64("NaT", "us")
ISO = r"^\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d{1,6})?)?)?"
CLOCK = r"^(?P<before>[^:]*\d):(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d(?:\.\d+)?))?(?P<after>.*)$"
BARE_YEAR = r"^\d{4}(\.\d+)?$"
YEAR = r"\d{4}|^\d{3}-\d\d-|[a-z],? (\d\d?,? )?\d{3}\b"
DECIMAL_COMMA = r"^([+-]?\d+),(\d\d?|\d{4,})$|^(\d{4}),(\d{3})$"
NUMERIC_DATE = re.compile(r"(?<![\d:./-])(\d{1,2})([ ./-]) ?(\d{1,2})\2 ?(\d{4})(?![\d:])")
REWRITES = [  # spellings that dateutil refuses or misreads
    (re.compile(r"(\d+) ?[年년] ?(\d+) ?[月월] ?(\d+) ?[日일]"), r"\1-\2-\3 "),
    (re.compile(r"(\d+) ?[年년] ?(\d+) ?[月월]"), r"\1-\2"),
    (re.compile(r"(\d+)[年년]"), r"\1-01"),
    (re.compile(r"^(\d{4})[ -]?Q([1-4])$", re.I), lambda m: f"{m[1]}-{3 * int(m[2]) - 2}"),
    (re.compile(r"^Q([1-4])[ -]?(\d{4})$", re.I), lambda m: f"{m[2]}-{3 * int(m[1]) - 2}"),
    (re.compile(r"^\d{4}-W\d\d(-\d)?$"), lambda m: str(datetime.fromisoformat(m[0]).date())),
    (re.compile(r"(?:GMT|UTC)(?=[+-]\d)| \([\w ]+\)$|(?<=[+-]\d{4}) [A-Z]+$"), ""),
    (re.compile(r"\b(\d{1,2})\. (?=[^\W\d])"), r"\1 "),
]


class _English(parser.parserinfo):
    def convertyear(self, year: int, century_specified: bool = False) -> int:
        return year  # the year 0044 is not 2044


ENGLISH = _English()


@dataclass
class Reading:
    """A column of times. Each value is a number, a moment, or missing (NaN and NaT)."""

    numbers: np.ndarray
    moments: np.ndarray | None = None  # datetime64[us]; in UTC where `zoned`
    zoned: np.ndarray | None = None  # which moments came with a zone
    zones: frozenset[str] = frozenset()
    clock: bool = False  # whether any came with a time of day
    zone_names: frozenset[str] = frozenset()  # such as CST


def read_times(
    values: pa.Array, date_format: str | None, day_first: bool | None, usual_zones: bool = False
) -> Reading:
    kind = values.type
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        zone = getattr(kind, "tz", None)
        moments = values.to_numpy(False).astype("M8[us]")
        zoned, zones = np.full(len(values), bool(zone)), frozenset([zone] if zone else [])
        return Reading(np.full(len(values), np.nan), moments, zoned, zones, hasattr(kind, "tz"))
    if date_format in COUNTED_DATES:
        return _counts_as_dates(read_times(values, None, day_first, usual_zones), date_format)
    if date_format is None and (pa.types.is_integer(kind) or pa.types.is_floating(kind)):
        return Reading(values.to_numpy(False).astype(np.float64, copy=False))
    coded = filled_text(values).dictionary_encode(null_encoding="encode")
    reading = _read_text(coded.dictionary, date_format, day_first, usual_zones)
    codes = coded.indices.to_numpy()
    reading.numbers = reading.numbers[codes]
    if reading.moments is not None and reading.zoned is not None:
        reading.moments, reading.zoned = reading.moments[codes], reading.zoned[codes]
    return reading


def _counts_as_dates(reading: Reading, date_format: str) -> Reading:
    """Dates that are spelt out among the counts stay as they are."""
    origin, unit = COUNTED_DATES[date_format]
    counted, start = ~np.isnan(reading.numbers), np.datetime64(origin, "us")
    seconds = np.where(counted, reading.numbers, 0) * unit
    first, last = (np.array([date.min, date.max], "M8[us]") - start) / np.timedelta64(1, "s")
    if (stray := (seconds < first) | (seconds > last)).any():
        raise InputError(
            f"under data.date_format={date_format}, the time {reading.numbers[stray][0]:.15g} "
            "is outside the years 1 to 9999: check the unit"
        )
    spelt = NO_MOMENT if reading.moments is None else reading.moments
    return replace(
        reading,
        numbers=np.full(len(counted), np.nan),
        moments=np.where(counted, start + np.rint(seconds * 1000).astype("m8[ms]"), spelt),
        zoned=np.zeros(len(counted), bool) if reading.zoned is None else reading.zoned,
        clock=reading.clock or bool((seconds % 86_400).any()),
    )


def _read_text(
    text: pa.Array, date_format: str | None, day_first: bool | None, usual_zones: bool
) -> Reading:
    if date_format is None:
        text = pc.replace_substring_regex(text, DECIMAL_COMMA, r"\1\3.\2\4")
        numeric = matches(text, r"^[\pN\pZ\s.,'’eE+\-−]+$")
    else:  # a bare year is still a year, unless the format itself looks like one
        numeric = matches(text, BARE_YEAR) & (not re.match(BARE_YEAR, f"{date.max:{date_format}}"))
    numeric &= ~matches(text, "-$")  # "1950-" is an open period, not a negative year
    numbers = read_numbers(pc.if_else(numeric, text, NO_TEXT), ".").to_numpy(False)
    unread = text.is_valid().to_numpy(False) & np.isnan(numbers)
    if not unread.any():
        return Reading(numbers)
    moments, zoned = np.full(len(text), NO_MOMENT), np.zeros(len(text), bool)
    zones: set[str] = set()
    names: set[str] = set()

    iso_endings = {"$": None, r"(Z|[+-]\d\d:\d\d)$": "UTC"} if date_format is None else {}
    for ending, zone in iso_endings.items():
        chosen = np.flatnonzero(matches(text, ISO + ending))
        try:
            moments[chosen] = text.take(chosen).cast(pa.timestamp("us", zone)).to_numpy(False)
        except pa.ArrowInvalid:
            continue  # an impossible date, which the slower reader below will name
        unread[chosen], zoned[chosen] = False, bool(zone)
        if zone:
            offsets = pc.replace_substring_regex(text.take(chosen), ISO, "").unique()
            zones |= {_zone_name(offset) for offset in offsets.to_pylist()}

    chosen = np.flatnonzero(unread)
    for position, value in zip(chosen, text.take(chosen).to_pylist(), strict=True):
        moment = _read_moment(value, date_format, day_first, usual_zones)
        names.update(re.findall(r"^[A-Z]+$", moment.tzname() or ""))
        moments[position] = moment.replace(tzinfo=None)
        if (offset := moment.utcoffset()) is not None:
            moments[position] -= np.timedelta64(offset)
            zoned[position] = True
            zones.add(_zone_name(moment.isoformat()[-6:]))
    clock = bool(matches(text, r"\d:\d\d|\dT\d|(?i)\d ?[ap]m").any()) or "%H" in (date_format or "")
    return Reading(numbers, moments, zoned, frozenset(zones), clock, frozenset(names))


def _zone_name(offset: str) -> str:
    return "UTC" if offset in ("Z", "+00:00", "-00:00") else offset


def _read_moment(
    value: str, date_format: str | None, day_first: bool | None, usual_zones: bool
) -> datetime:
    try:
        if date_format is None:
            return _read_spelling(value, day_first, usual_zones)
        try:
            return datetime.strptime(value, date_format)
        except ValueError:
            return datetime.fromisoformat(value)  # as in --at 2020-03-01, whatever the format
    except InputError:
        raise
    except ValueError, OverflowError, re.error:
        remedy = (
            f"it does not fit data.date_format={date_format}"
            if date_format
            else "correct it, or give the format, as in data.date_format=%d/%m/%y"
        )
        raise InputError(f"cannot read {quoted(value)} as a time: {remedy}") from None


def _read_spelling(value: str, day_first: bool | None, usual_zones: bool) -> datetime:
    """Minutes and seconds are read apart, so that the slow parser sees each hour only once."""
    clock = re.match(CLOCK, value)
    if clock is None or re.search(r"[+-]\d\d?$", clock["before"]):
        return _parse(value, day_first, usual_zones)
    try:
        hour = _parse(f"{clock['before']}:00{clock['after']}", day_first, usual_zones)
    except InputError:
        return _parse(value, day_first, usual_zones)  # fails too, naming the value as it was given
    second, fraction = divmod(float(clock["second"] or 0), 1)
    minute = int(clock["minute"])
    return hour.replace(minute=minute, second=int(second), microsecond=int(fraction * 1e6))


@lru_cache(maxsize=1 << 16)
def _parse(value: str, day_first: bool | None, usual_zones: bool) -> datetime:
    text = in_english(unicodedata.normalize("NFKC", value))
    for pattern, replacement in REWRITES:
        text = pattern.sub(replacement, text)  # type: ignore[call-overload]
    if not re.search(YEAR, re.sub(r":\d\d[\d.]* ?[+-]\d{4}", "", text)):
        if len(re.findall(r"\d+", text)) < 2:
            raise ValueError("no year")
        raise InputError(
            f"the time {quoted(value)} has no four-digit year: give its format, as in "
            "data.date_format=%d/%m/%y (which reads 69 to 99 as 19xx and the rest as 20xx)"
        )
    if numeric := NUMERIC_DATE.search(text):
        first, second = int(numeric[1]), int(numeric[3])
        if day_first is None and first != second and max(first, second) <= 12:
            raise ambiguous(value)
        in_order = first > 12 if day_first is None else day_first
        day, month = (first, second) if in_order else (second, first)
        iso = date(int(numeric[4]), month, day).isoformat()
        text = f"{text[: numeric.start()]}{iso}{text[numeric.end() :]}"
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        zones = partial(zone_of, usual=usual_zones)
        return parser.parse(text, ENGLISH, default=datetime(1, 1, 1), tzinfos=zones)


def ambiguous(value: str) -> InputError:
    return InputError(
        f"the date {quoted(value)} could be day-first or month-first: "
        "set data.day_first=true or data.day_first=false"
    )


def day_orders(values: pa.Array) -> dict[bool | None, str]:
    """An example of a date that must be day-first (True), month-first (False), or either."""
    if not (pa.types.is_string(values.type) or pa.types.is_large_string(values.type)):
        return {}
    pattern = r"(?:^|\s)(?P<first>\d\d?)[ ./-] ?(?P<second>\d\d?)[ ./-] ?\d{4}"
    dates = values.filter(matches(values, pattern))
    parts = pc.extract_regex(dates, pattern)
    first, second = (part.cast(pa.int64()).to_numpy() for part in parts.flatten())
    either = (first <= 12) & (second <= 12) & (first != second)
    cases = {True: first > 12, False: second > 12, None: either}
    return {order: dates[int(case.argmax())].as_py() for order, case in cases.items() if case.any()}


def joined_orders(
    earlier: dict[bool | None, str], later: dict[bool | None, str]
) -> dict[bool | None, str]:
    """The `day_orders` of both. They must not contradict each other."""
    orders = later | earlier
    if True in orders and False in orders:
        raise InputError(
            f"the dates {orders[True]!r} and {orders[False]!r} have day and month in opposite "
            "orders: spell them alike"
        )
    return orders

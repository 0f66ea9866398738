from datetime import UTC, date, datetime

import numpy as np
import pandas as pd
import pytest
from corpus_views import read
from hypothesis import given, settings
from hypothesis import strategies as st

from mist_dist.corpus.build.prepare import prepare
from mist_dist.corpus.columns import to_arrow
from mist_dist.corpus.read.sources import InMemory
from mist_dist.corpus.values.times import AxisFinder
from mist_dist.errors import InputError
from mist_dist.settings.data import DataSettings

quick = settings(max_examples=60, derandomize=True, deadline=None)


def axis_of(*pieces, **options):
    finder = AxisFinder(**options)
    for values in pieces:
        finder.add(to_arrow(values))
    return finder.axis()


def shown(values, **options):
    axis = axis_of(values, **options)
    return axis.show(axis.parse(values)).tolist()


@pytest.mark.parametrize(
    ("spelling", "expected"),
    [
        ("1950", 1950),
        (" 1950.0 ", 1950),
        ("-44", -44),
        ("1950,5", 1950.5),
        ("1.7e9", 1_700_000_000),
        ("1066-10-14", date(1066, 10, 14)),
        ("15 March 0044", date(44, 3, 15)),
        ("December 25, 800", date(800, 12, 25)),
        ("July 4th, 1776", date(1776, 7, 4)),
        ("4-Jul-1776", date(1776, 7, 4)),
        ("3 de marzo de 2020", date(2020, 3, 3)),
        ("1er août 1789", date(1789, 8, 1)),
        ("3. März 2020", date(2020, 3, 3)),
        ("2020年3月4日", date(2020, 3, 4)),
        ("2020/3/4", date(2020, 3, 4)),
        ("25.03.2020", date(2020, 3, 25)),
        ("3/25/2020", date(2020, 3, 25)),
        ("20200315", date(2020, 3, 15)),
        ("2020-03", date(2020, 3, 1)),
        ("March 1850", date(1850, 3, 1)),
        ("2020-Q3", date(2020, 7, 1)),
        ("2020-W05", date(2020, 1, 27)),
        ("3/25/2020 1:05:09 PM", datetime(2020, 3, 25, 13, 5, 9)),
        ("2020-03-01T10:11:12.5", datetime(2020, 3, 1, 10, 11, 12, 500_000)),
        ("2020-03-01T10:00:00+02:00", datetime(2020, 3, 1, 8, tzinfo=UTC)),
        ("2020-03-01 10:00 EST", datetime(2020, 3, 1, 15, tzinfo=UTC)),
        ("Tue, 15 Nov 1994 08:12:31 GMT", datetime(1994, 11, 15, 8, 12, 31, tzinfo=UTC)),
        ("Tue Mar 03 2020 10:00:00 GMT+0100 (CET)", datetime(2020, 3, 3, 9, tzinfo=UTC)),
    ],
)
def test_spellings(spelling, expected):
    (value,) = shown([spelling])
    assert value == expected and isinstance(value, type(expected))


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (["01/02/2024", "03/04/2024"], "'01/02/2024' could be day-first.*data.day_first"),
        (["13/02/2024", "02/13/2024"], "opposite orders"),
        (["4-Jul-76"], "no four-digit year.*data.date_format"),
        (["2020-01-01", "2020-02-30"], "cannot read '2020-02-30'"),
        (["soon"], "cannot read 'soon'"),
        (["March"], "cannot read 'March'"),
        (["2020-01-01 10:00 XYZ"], "cannot read"),
        (["2020-01-01 10:00 CST", "2020-01-01 10:00 JST"], "CST is the name of more than one"),
        (["2020-01-01 10:00 IST", "2020-01-01 10:00 AST"], "AST is the name"),
        (["2020-01-01", "1700000000"], "1700000000 is not a year"),
        ([1.0, np.inf], "infinite"),
        ([1, None], "position 1 is missing"),
    ],
)
def test_refusals(values, message):
    with pytest.raises(InputError, match=message):
        shown(values)


def test_day_order_comes_from_a_setting_or_from_any_row():
    assert shown(["01/02/2024"], day_first=True) == [date(2024, 2, 1)]
    assert shown(["01/02/2024"], day_first=False) == [date(2024, 1, 2)]
    assert shown(["01.02.24"], date_format="%d.%m.%y") == [date(2024, 2, 1)]
    assert shown(["2403"], date_format="%y%m") == [date(2024, 3, 1)]
    axis = axis_of(["01/02/2024"], ["13/02/2024"])
    assert axis.show(axis.parse("01/02/2024"))[0] == date(2024, 2, 1)


def test_real_gaps_are_kept():
    for values in [2000, 2001, 2010], ["2000-01-01", "2001-01-01", "2010-01-01"]:
        assert np.diff(axis_of(values).parse(values)).tolist() == [1, 9]


def test_any_way_of_asking_for_a_time():
    axis = axis_of(["25.03.1900"], date_format="%d.%m.%Y")
    ways = [1950, "1950", 1950.0, np.int64(1950), "1950-01-01", "01.01.1950", date(1950, 1, 1)]
    ways += [pd.Timestamp("1950-01-01"), np.datetime64("1950"), np.array(1950)]
    assert [axis.parse(way).tolist() for way in ways] == [[1950.0]] * len(ways)
    assert axis.parse([date(1950, 1, 1), 1960]).tolist() == [1950, 1960]
    assert axis_of([1990, 2020]).parse("2000-07-02").tolist() == [2000.5]
    with pytest.raises(InputError, match="plain numbers"):
        axis_of([1, 2]).parse("2000-07-02")


def test_zones_come_back_and_calendar_months_are_local():
    times = pd.Series(pd.to_datetime(["2021-02-10 23:30", "2021-04-02 06:00"]))
    times = times.dt.tz_localize("Europe/Paris")
    axis = axis_of(times)
    assert [str(time) for time in axis.show(axis.grid(*axis.parse(times), by="month"))] == [
        "2021-02-10 23:30:00+01:00",
        "2021-03-01 00:00:00+01:00",
        "2021-04-01 00:00:00+02:00",
        "2021-04-02 06:00:00+02:00",
    ]


def test_grids_by_calendar():
    axis = axis_of(["30/01/2024"])
    ends = axis.parse(["30/01/2024", "02/03/2024"])
    months = [date(2024, 1, 30), date(2024, 2, 1), date(2024, 3, 1), date(2024, 3, 2)]
    assert axis.show(axis.grid(*ends, by="month")).tolist() == months
    assert len(axis.grid(*ends, by="day")) == 33
    years = axis_of([2000, 2003])
    assert years.grid(2000, 2003).tolist() == years.grid(2000, 2003, "year").tolist()
    assert years.show(years.grid(2000, 2003)).tolist() == [2000, 2001, 2002, 2003]
    with pytest.raises(InputError, match="by must be year"):
        years.grid(2000, 2003, "month")


whole_seconds = st.datetimes(datetime(1, 1, 2), datetime(9999, 12, 30)).map(
    lambda moment: moment.replace(microsecond=0)
)
TIMES = [
    st.integers(-(10**6), 10**6),
    st.floats(-1e6, 1e6),
    st.dates(),
    whole_seconds,
    whole_seconds.map(lambda moment: moment.replace(tzinfo=UTC)),
]


@quick
@given(st.one_of([st.lists(times, min_size=2, max_size=2).map(sorted) for times in TIMES]))
def test_the_grid_holds_both_ends_and_is_shown_exactly(ends):
    axis = axis_of(ends)
    grid = axis.grid(*axis.parse(ends))
    values = axis.show(grid)
    assert [values.tolist()[0], values.tolist()[-1]] == ends
    assert len(set(values.tolist())) == len(grid) <= 100
    assert axis.parse(values).tolist() == grid.tolist()


@quick
@given(
    st.dates(date(1000, 1, 1)),
    st.sampled_from(["%Y-%m-%d", "%d/%m/%Y", "%d %B %Y", "%b %d, %Y", "%A, %d %b %Y", "%Y.%m.%d"]),
)
def test_any_date_survives_spelling(day, style):
    assert shown([day.strftime(style)], day_first=True) == [day]


def test_a_missing_time_is_never_defaulted():
    with pytest.raises(InputError, match="times are needed"):
        read(InMemory(["war"]))
    dataset = prepare(InMemory(["war", "tax", "oil"], [1990, None, 2010]), DataSettings())
    assert dataset.dropped.to_pylist() == [{"id": "1", "reason": "no time"}]
    assert dataset.summary.distinct_times.tolist() == [1990, 2010]


def test_time_can_be_optional():
    dataset = prepare(pd.DataFrame({"text": ["war", "tax"]}), DataSettings(), needs_time=False)
    assert dataset.summary.axis.kind == "none"
    assert dataset.block(0).times.tolist() == [0, 0]
    partly = prepare(InMemory(["war", "tax"], [None, 7]), DataSettings(), needs_time=False)
    np.testing.assert_equal(partly.block(0).times, [np.nan, 7])
    assert set(partly.summary.time_quantiles) == {7}


def test_dates_stored_as_counts():
    spelt = shown(["43891", "1850-12-02"], date_format="excel")
    assert spelt == [date(2020, 3, 1), date(1850, 12, 2)]
    assert shown([43891.5], date_format="excel") == [datetime(2020, 3, 1, 12)]
    assert shown([-60, 1583020861], date_format="unix") == [
        datetime(1969, 12, 31, 23, 59),
        datetime(2020, 3, 1, 0, 1, 1),
    ]
    with pytest.raises(InputError, match="1583020861000 is outside the years"):
        shown([1583020861000], date_format="unix")


def test_an_open_period_is_not_a_negative_year():
    assert shown(["1950-", "1960"]) == [date(1950, 1, 1), date(1960, 1, 1)]

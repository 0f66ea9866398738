"""Long gaps and stray dates."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mist_dist.corpus.stretches import Stretches

YEAR = np.linspace(2021, 2022, 500)


@pytest.mark.parametrize(
    ("times", "ends"),
    [
        ([5], [5, 5]),
        ([1, 2, 5], [1, 5]),
        ([*YEAR, 1900, 1970, 1970, 9999], [2021, 2022]),
        ([*YEAR, 2020.8], [2020.8, 2022]),
        ([*YEAR, *(YEAR - 50), 9999], [1971, 1972, 2021, 2022]),
        ([1900] + [2020, 2021] * 100, [2020, 2021]),
    ],
)
def test_stretches(times, ends):
    assert Stretches.of(np.array(times, float)).ends == pytest.approx(ends)


@settings(derandomize=True, deadline=None)
@given(st.lists(st.floats(-1e6, 1e6).map(lambda x: round(x**3, 2)), min_size=1, max_size=60))
def test_closing_gaps_keeps_the_order_and_the_distances_within_a_stretch(values):
    times = np.sort(values)
    stretches = Stretches.of(times)
    assert stretches.hold(times).all()  # each of so few is over a hundredth
    rounding = 1e-12 * np.abs(times).max()
    assert (np.diff(stretches.closed_up(times)) >= -rounding).all()
    lengths = np.diff(stretches.closed_up(stretches.pairs))
    assert lengths == pytest.approx(np.diff(stretches.pairs), abs=rounding)

"""The parser of `model.kernel`."""

import math
from contextlib import suppress

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from mist_dist.errors import InputError
from mist_dist.model.prevalence.formula import MOST_FACTORS, Factor, parse

PRIMES = {"time": 2, "party": 3, "née": 5, "home town": 7, "a+b": 11}


def atom(name, quote, kernel):
    column = name if name.isalpha() and not quote else f"{quote or '`'}{name}{quote or '`'}"
    return kernel.format(column), str(PRIMES[name])


def joined(left, right, sign, space, brackets):
    shape = "({0}{2}{1})" if brackets else "{0}{2}{1}"
    return tuple(shape.format(a, b, space + sign + space) for a, b in zip(left, right, strict=True))


def one_of(*choices):
    return st.sampled_from(choices)


KERNELS = one_of("{}", "rq({})", "se( {} ,length = 1e+2)", "same({}, points=7)")
FORMULAS = st.recursive(
    st.builds(atom, one_of(*PRIMES), one_of("", "'", '"'), KERNELS),
    lambda part: st.builds(joined, part, part, one_of("+", "*"), one_of("", " "), st.booleans()),
    max_leaves=8,
)


@settings(derandomize=True, deadline=None, max_examples=200)
@given(FORMULAS)
def test_a_formula_means_what_python_makes_of_the_same_arithmetic(pair):
    formula, arithmetic = pair
    try:
        terms = parse(formula)
    except InputError as error:
        assume(f"more than {MOST_FACTORS} factors" not in str(error))
        raise
    assert sum(math.prod(PRIMES[f.column] for f in term) for term in terms) == eval(arithmetic)


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.lists(one_of(*"+*(),='\"` ", "rq(", "x", "length=", "points=", "nan", "2")) | st.text())
def test_any_text_is_parsed_or_refused_with_a_message(pieces):
    with suppress(InputError):
        assert all(parse("".join(pieces)))


def test_kernels_and_options_are_read():
    assert parse("rq(time, length=5, points=20) + president") == [
        (Factor("time", "rational_quadratic", 5.0, 20),),
        (Factor("president"),),
    ]


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("", "expected a column but found the end"),
        ("time +", "expected a column but found the end"),
        ("time party", "but found 'party'"),
        ("(time + party", "but found the end"),
        ("wiggly(time)", "no kernel 'wiggly'"),
        ("same(party, length=2)", "not 'length'"),
        ("rq(time, party)", "takes one column"),
        ("rq(time, length=-1)", "above 0"),
        ("rq(time, points=2.5)", "whole number"),
        ("(" * 5000 + "time", "nested"),
        ("*".join(["(a + b)"] * 40), "multiplied out"),
    ],
    ids=lambda text: text[:24],
)
def test_mistakes_are_named(formula, message):
    with pytest.raises(InputError, match=message):
        parse(formula)

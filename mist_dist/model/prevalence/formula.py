"""The formula in `model.kernel`, such as "rq(time, length=5) + president + time * party".

sum      product + product + ...
product  atom * atom * ...
atom     column  |  kernel(column, option=number, ..., globe)  |  (sum)
column   a word, or any text in quotes or backticks
"""

import math
import re
from dataclasses import dataclass
from typing import NoReturn

from mist_dist.errors import InputError

ALIASES = {"matern": "matern32", "se": "squared_exponential", "rq": "rational_quadratic"}
SMOOTH = tuple(ALIASES.values())
KERNELS = (*SMOOTH, "linear", "same", "diffusion")
MOST_POINTS = 2048
MOST_FACTORS = 64  # once products of sums are multiplied out
MOST_DEPTH = 16

WORD = r"""[^\s+*(),='"`]+"""
TOKEN = re.compile(rf"""\d[\d.]*[eE]\+\d+|{WORD}|'[^']+'|"[^"]+"|`[^`]+`|\S""")


@dataclass(frozen=True)
class Factor:
    """A kernel on one column. What is None is chosen from the column."""

    column: str
    kernel: str | None = None
    length: float | None = None  # at the start of training, in the column's units
    points: int | None = None  # the most inducing points, categories or modes of the graph
    globe: bool = False  # its points are latitudes and longitudes


type Terms = list[tuple[Factor, ...]]


def parse(formula: str) -> Terms:
    """The formula as a sum of products.

    >>> [[factor.column for factor in term] for term in parse("time * (party + state)")]
    [['time', 'party'], ['time', 'state']]
    """
    parser = _Parser(formula)
    terms = parser.sum(depth=0)
    parser.expect("", "+, * or the end")
    return terms


class _Parser:
    def __init__(self, formula: str) -> None:
        self.formula = formula
        self.tokens = ["", *reversed(TOKEN.findall(formula))]  # a stack, with "" for the end

    def sum(self, depth: int) -> Terms:
        terms = self.product(depth)
        while self.accept("+"):
            terms = self.bounded(terms + self.product(depth))
        return terms

    def product(self, depth: int) -> Terms:
        terms = self.atom(depth)
        while self.accept("*"):
            others = self.atom(depth)
            terms = self.bounded([term + other for term in terms for other in others])
        return terms

    def atom(self, depth: int) -> Terms:
        if self.accept("("):
            if depth == MOST_DEPTH:
                self.refuse(f"brackets are nested more than {MOST_DEPTH} deep")
            terms = self.sum(depth + 1)
            self.expect(")", "+, * or )")
            return terms
        name = self.name("a column")
        return [(self.call(name) if self.accept("(") else Factor(name),)]

    def call(self, name: str) -> Factor:
        kernel = ALIASES.get(name, name)
        if kernel not in KERNELS:
            known = ", ".join([*ALIASES, *KERNELS[len(SMOOTH) :]])
            self.refuse(f"there is no kernel {name!r}; the kernels are {known}")
        allowed = ["length", "globe"] * (kernel in SMOOTH) + ["points"] * (kernel != "linear")
        column, options = self.name("a column"), {}
        while self.accept(","):
            key = self.name("an option")
            if key not in allowed:
                takes = ", ".join(allowed) or "no options"
                self.refuse(f"{name} takes one column and {takes}, not {key!r}")
            if key != "globe":
                self.expect("=", f"= after {key}")
            options[key] = 1.0 if key == "globe" else self.number(key)
        self.expect(")", "a comma or )")
        points = options.get("points")
        return Factor(
            column,
            kernel,
            options.get("length"),
            None if points is None else int(points),
            "globe" in options,
        )

    def number(self, key: str) -> float:
        text = self.name(f"a number for {key}")
        try:
            value = float(text)
        except ValueError:
            value = math.nan
        if key == "points" and not (value.is_integer() and 2 <= value <= MOST_POINTS):
            self.refuse(f"points must be a whole number from 2 to {MOST_POINTS}, not {text!r}")
        if not 0 < value < math.inf:
            self.refuse(f"{key} must be a number above 0, not {text!r}")
        return value

    def name(self, wanted: str) -> str:
        token = self.tokens[-1]
        if len(token) <= 1 and not re.fullmatch(WORD, token):
            self.unexpected(wanted)
        self.tokens.pop()
        return token[1:-1] if token[0] in "'\"`" else token

    def accept(self, token: str) -> bool:
        found = self.tokens[-1] == token
        if found:
            self.tokens.pop()
        return found

    def expect(self, token: str, wanted: str) -> None:
        if not self.accept(token):
            self.unexpected(wanted)

    def bounded(self, terms: Terms) -> Terms:
        if sum(map(len, terms)) > MOST_FACTORS:
            self.refuse(f"multiplied out, it has more than {MOST_FACTORS} factors")
        return terms

    def unexpected(self, wanted: str) -> NoReturn:
        found = repr(self.tokens[-1]) if self.tokens[-1] else "the end"
        self.refuse(f"expected {wanted} but found {found}")

    def refuse(self, problem: str) -> NoReturn:
        raise InputError(f"model.kernel {self.formula!r:.200}: {problem}")

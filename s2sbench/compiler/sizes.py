"""Whole numbers that depend on S, the source's length, and on T, the steps done so far."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache, reduce
from operator import mul
from typing import Any

import numpy as np

Powers = tuple[int, int]  # Of S and of T.
Lengths = tuple[int, int]

#: The terms that a program can hold, in its order.
TERMS: tuple[Powers, ...] = ((0, 0), (1, 0), (0, 1), (2, 0), (1, 1), (0, 2))
_TYPICAL = (9, 7)


@dataclass(frozen=True)
class Polynomial:
    """Never a constant: arithmetic gives those as ints."""

    terms: frozenset[tuple[Powers, int]]

    def __add__(self, other: "Size") -> "Size":
        return _total([*self.terms, *terms(other).items()])

    def __mul__(self, other: "Size") -> "Size":
        theirs = terms(other).items()
        return _total(((i + k, j + m), a * b) for (i, j), a in self.terms for (k, m), b in theirs)

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> "Size":
        return self * -1

    def __sub__(self, other: "Size") -> "Size":
        return self + -other

    def __rsub__(self, other: "Size") -> "Size":
        return -self + other


Size = int | Polynomial
Shape = tuple[Size, ...]

S, T = Polynomial(frozenset({((1, 0), 1)})), Polynomial(frozenset({((0, 1), 1)}))


def terms(size: Size) -> dict[Powers, int]:
    return dict(size.terms) if isinstance(size, Polynomial) else {(0, 0): size}


def _total(parts: Iterable[tuple[Powers, int]]) -> Size:
    sums: Counter[Powers] = Counter()
    for powers, coefficient in parts:
        sums[powers] += coefficient
    if not any(coefficient for powers, coefficient in sums.items() if powers != (0, 0)):
        return sums[0, 0]
    return Polynomial(frozenset(term for term in sums.items() if term[1]))


def product(sizes: Iterable[Size]) -> Size:
    return reduce(mul, sizes, 1)


def at(size: Size, lengths: Lengths = _TYPICAL) -> int:
    if isinstance(size, int):
        return size
    return sum(coefficient * lengths[0] ** i * lengths[1] ** j for (i, j), coefficient in size.terms)


def by_source(size: Size) -> bool:
    return isinstance(size, Polynomial) and any(i for (i, _), _ in size.terms)


def by_step(size: Size) -> bool:
    return isinstance(size, Polynomial) and any(j for (_, j), _ in size.terms)


def after(size: Size, steps: Size) -> Size:
    """With `steps` in the place of T."""
    return sum((c * product([S] * i) * product([steps] * j) for (i, j), c in terms(size).items()), 0)


def divided(size: Size, divisor: int) -> tuple[Size, Size]:
    """Quotient and remainder, term by term."""
    quotient = _total((powers, coefficient // divisor) for powers, coefficient in terms(size).items())
    return quotient, size - quotient * divisor


def never_negative(size: Size) -> bool:
    """Where that is plain to see, for S ≥ 1 and T ≥ 0."""
    rising = all(coefficient > 0 for powers, coefficient in terms(size).items() if powers != (0, 0))
    return rising and at(size, (1, 0)) >= 0


def fit(numbers: Sequence[int], lengths: Sequence[Lengths]) -> Size | None:
    """The simplest size that gives these numbers at these lengths, with at most one term of degree 2."""
    return numbers[0] if len(set(numbers)) == 1 else _fit(tuple(numbers), tuple(lengths))


@cache
def _fit(numbers: tuple[int, ...], lengths: tuple[Lengths, ...]) -> Size | None:
    for basis in (TERMS[:3], *((*TERMS[:3], extra) for extra in TERMS[3:])):
        table: Any = np.array([[s**i * t**j for i, j in basis] for s, t in lengths], float)
        solution = np.linalg.lstsq(table, np.array(numbers, float), rcond=None)[0]
        size = _total(zip(basis, map(round, solution.tolist()), strict=True))
        if all(at(size, own) == number for own, number in zip(lengths, numbers, strict=True)):
            return size
    return None

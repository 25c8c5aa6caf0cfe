"""A few items that stand for many, taken at even distances and never at random."""

from collections.abc import Sequence
from typing import TypeVar

Item = TypeVar("Item")


def midpoints(items: Sequence[Item], count: int) -> list[Item]:
    """The middle one of each of `count` equal parts. Of fewer items, some come twice."""
    return [items[len(items) * (2 * k + 1) // (2 * count)] for k in range(count)]


def thinned(items: list[Item], most: int) -> list[Item]:
    """Every n-th, for the smallest n that leaves at most `most`."""
    return items[:: -(-len(items) // most)]

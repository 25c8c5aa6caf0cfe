"""Intervals and tests that allow for both seed noise and the choice of test sentences."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import stdtr, stdtrit

from s2sbench.measure.accuracy import score

ALPHA = 0.05
_GROUPS = 100

Interval = dict[str, float]  # mean, low, high
Variance = tuple[float, int]  # Of a mean, and its degrees of freedom.


@dataclass(frozen=True)
class Estimate:
    """A metric for each seed; and its mean over seeds, with each group of sentences left out in turn."""

    seeds: NDArray[np.float64]
    jackknife: NDArray[np.float64]

    @classmethod
    def of(cls, metric: str, statistics: Sequence[NDArray[np.float64]]) -> "Estimate":
        groups = min(_GROUPS, len(statistics[0]))
        totals = [rows.sum(0) for rows in statistics]
        left_out = [
            [score(metric, total - rows[group::groups].sum(0)) for group in range(groups)]
            for total, rows in zip(totals, statistics, strict=True)
        ]
        return cls(np.array([score(metric, total) for total in totals]), np.mean(left_out, 0))

    def interval(self) -> Interval:
        return _welch(self.seeds.mean(), [_of_mean(self.seeds), _of_jackknife(self.jackknife)])[0]


def _of_mean(values: NDArray[np.float64]) -> Variance:
    return (float(values.var(ddof=1)) / len(values), len(values) - 1) if len(values) > 1 else (0.0, 1)


def _of_jackknife(values: NDArray[np.float64]) -> Variance:
    return float(values.var()) * (len(values) - 1), max(1, len(values) - 1)


def _welch(mean: float, parts: Sequence[Variance]) -> tuple[Interval, float]:
    """The Welch–Satterthwaite interval, and the two-sided p of a true mean of 0."""
    mean, total = float(mean), sum(variance for variance, _ in parts)
    if total < 1e-24:
        return {"mean": mean, "low": mean, "high": mean}, float(abs(mean) < 1e-12)
    freedom = 1 / sum((variance / total) ** 2 / degrees for variance, degrees in parts)
    half = float(stdtrit(freedom, 1 - ALPHA / 2)) * math.sqrt(total)
    p = 2 * float(stdtr(freedom, -abs(mean) / math.sqrt(total)))
    return {"mean": mean, "low": mean - half, "high": mean + half}, p


def difference(a: Estimate, b: Estimate) -> tuple[Interval, float]:
    """The interval of a − b, and its p. Sentences are paired; seeds are not."""
    parts = [_of_mean(a.seeds), _of_mean(b.seeds), _of_jackknife(a.jackknife - b.jackknife)]
    return _welch(a.seeds.mean() - b.seeds.mean(), parts)


def holm(p: Sequence[float]) -> list[float]:
    """Adjusted so that the chance of any false claim in the family stays within ALPHA."""
    adjusted, floor = [1.0] * len(p), 0.0
    for rank, i in enumerate(np.argsort(p, kind="stable")):
        adjusted[i] = floor = max(floor, min(1.0, (len(p) - rank) * p[i]))
    return adjusted


def geometric_interval(values: ArrayLike) -> Interval:
    """For rates and their ratios, which are positive and vary by factors."""
    logs = np.log(values)
    return {key: math.exp(value) for key, value in _welch(logs.mean(), [_of_mean(logs)])[0].items()}

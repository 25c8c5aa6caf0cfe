"""Intervals and tests that allow for both seed noise and the choice of test sentences."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import stdtr, stdtrit

from s2sbench.measure.accuracy import Statistics, score
from s2sbench.store.metrics import METRICS
from s2sbench.store.records import Interval

ALPHA = 0.05
_GROUPS = 100
_RULE_OF_THREE = 3 / 1.96  # What n sentences never show may still strike 3 in n: as a standard deviation.


class Variance(NamedTuple):
    value: float
    freedom: float
    source: Literal["seeds", "sentences", "tuning"]


@dataclass(frozen=True)
class Uncertain:
    """A value, and the independent parts of its variance."""

    value: float
    parts: tuple[Variance, ...]

    @classmethod
    def mean_of(cls, values: ArrayLike) -> "Uncertain":
        """Over seeds, or over rounds of timing."""
        array = np.asarray(values, float)
        spread = (
            Variance(float(array.var(ddof=1)) / len(array), len(array) - 1, "seeds")
            if len(array) > 1
            else None
        )
        return cls(float(array.mean()), (spread,) if spread else ())

    @classmethod
    def average(cls, independent: Sequence["Uncertain"]) -> "Uncertain":
        n = len(independent)
        parts = (part._replace(value=part.value / n**2) for each in independent for part in each.parts)
        return cls(sum(each.value for each in independent) / n, tuple(parts))

    def __sub__(self, other: "Uncertain") -> "Uncertain":
        return Uncertain(self.value - other.value, self.parts + other.parts)

    def with_part(self, part: Variance) -> "Uncertain":
        return replace(self, parts=(*self.parts, part))

    def _error(self) -> tuple[float, float]:
        """The standard error, and its degrees of freedom by Welch and Satterthwaite."""
        total = sum(part.value for part in self.parts)
        if total < 1e-24:
            return 0.0, 1.0
        doubt = sum((part.value / total) ** 2 / part.freedom for part in self.parts)
        return math.sqrt(total), 1 / doubt if doubt else math.inf

    def interval(self, lowest: float = -math.inf, highest: float = math.inf) -> Interval:
        error, freedom = self._error()
        half = float(stdtrit(freedom, 1 - ALPHA / 2)) * error
        low, high = max(self.value - half, lowest), min(self.value + half, highest)
        return Interval(mean=self.value, low=min(low, self.value), high=max(high, self.value))

    def ratio(self) -> Interval:
        """If the value is a logarithm."""
        logs = self.interval(-50, 50)
        return Interval(mean=math.exp(logs["mean"]), low=math.exp(logs["low"]), high=math.exp(logs["high"]))

    def p(self) -> float:
        """Two-sided, of a true value of 0."""
        error, freedom = self._error()
        return (
            2 * float(stdtr(freedom, -abs(self.value) / error)) if error else float(abs(self.value) < 1e-12)
        )

    def largest_source(self) -> str:
        totals: Counter[str] = Counter()
        for part in self.parts:
            totals.update({part.source: part.value * float(stdtrit(part.freedom, 1 - ALPHA / 2)) ** 2})
        return max(totals, key=totals.__getitem__, default="")


@dataclass(frozen=True)
class Estimate:
    """A metric for each seed; and its mean over seeds, with each group of sentences left out in turn."""

    metric: str
    seeds: NDArray[np.float64]
    jackknife: NDArray[np.float64]
    sentences: int

    @classmethod
    def of(cls, metric: str, statistics: Sequence[NDArray[np.float64]]) -> "Estimate":
        groups = min(_GROUPS, len(statistics[0]))
        seeds, left_out = np.empty(len(statistics)), []
        for i, rows in enumerate(statistics):
            total, by_group = rows.sum(0), np.zeros((groups, rows.shape[1]))
            np.add.at(by_group, np.arange(len(rows)) % groups, rows)
            seeds[i] = score(metric, total)
            left_out.append([score(metric, rest) for rest in total - by_group])
        return cls(metric, seeds, np.mean(left_out, 0), len(statistics[0]))

    def _of_sentences(self, jackknife: NDArray[np.float64]) -> Variance:
        """Sentences that all agree show no variance, which is not to say that there is none."""
        least = (_RULE_OF_THREE * METRICS[self.metric].span / self.sentences) ** 2
        found = float(jackknife.var()) * (len(jackknife) - 1)
        return Variance(max(found, least), max(1, len(jackknife) - 1), "sentences")

    def mean(self) -> Uncertain:
        return Uncertain.mean_of(self.seeds).with_part(self._of_sentences(self.jackknife))

    def __sub__(self, other: "Estimate") -> Uncertain:
        """Sentences are paired; seeds are not."""
        unpaired = Uncertain.mean_of(self.seeds) - Uncertain.mean_of(other.seeds)
        return unpaired.with_part(self._of_sentences(self.jackknife - other.jackknife))


def metric_interval(estimates: Sequence[Estimate]) -> Interval:
    """Of one metric's average over data sets, within what that metric can be."""
    mean = Uncertain.average([estimate.mean() for estimate in estimates])
    return mean.interval(0, METRICS[estimates[0].metric].top)


def metric_intervals(seeds: Sequence[Statistics]) -> dict[str, Interval]:
    return {m: metric_interval([Estimate.of(m, [seed[m] for seed in seeds])]) for m in seeds[0]}


def holm(p: Sequence[float]) -> list[float]:
    """Adjusted so that the chance of any false claim in the family stays within ALPHA."""
    adjusted, floor = [1.0] * len(p), 0.0
    for rank, i in enumerate(np.argsort(p, kind="stable")):
        adjusted[i] = floor = max(floor, min(1.0, (len(p) - rank) * p[i]))
    return adjusted


def geometric_interval(values: ArrayLike) -> Interval:
    """For rates and their ratios, which are positive and vary by factors."""
    return Uncertain.mean_of(np.log(values)).ratio()

"""What validation curves say: how fast a variant learns, and whether it had finished."""

from collections.abc import Sequence

import numpy as np

from s2sbench.measure.statistics import Uncertain
from s2sbench.store.metrics import METRICS
from s2sbench.store.records import Curve

CURVE_POINTS = 20
_LEVEL = 0.9  # Of the best that all reach. Nearer to it, curves are flat and noise decides the crossing.
_LAST_PART = 0.1  # Of training.


def learnt(score: float, metric: str) -> float:
    """A score as its distance from a useless model's."""
    scale = METRICS[metric]
    return score if scale.sign > 0 else scale.span - score


def _heights(curve: Curve, metric: str) -> list[float]:
    return [learnt(point[metric], metric) for point in curve]


def _epochs_to(level: float, curve: Curve, metric: str) -> float:
    """Where the line through its points first reaches the level."""
    epochs, heights = [0, *(point["epoch"] for point in curve)], [0, *_heights(curve, metric)]
    first = next(i for i, value in enumerate(heights) if value >= level)
    return float(np.interp(level, heights[first - 1 : first + 1], epochs[first - 1 : first + 1]))


def log_speedup(variant: Sequence[Curve], other: Sequence[Curve], metric: str) -> Uncertain | None:
    """The log of how many times sooner the variant's seeds reach a level that every seed of both reaches.

    None if one of them learnt nothing.
    """
    level = _LEVEL * min(max(_heights(curve, metric)) for curve in (*variant, *other))
    if level <= 0:
        return None
    ours, theirs = (
        Uncertain.mean_of(np.log([_epochs_to(level, curve, metric) for curve in curves]))
        for curves in (variant, other)
    )
    return theirs - ours


def still_improving(curves: Sequence[Curve], metric: str) -> bool:
    """Whether the last tenth of training gained half a point, or 5% of a small score, averaged over seeds."""
    gains, levels, factor = [], [], METRICS[metric].factor
    for curve in curves:
        heights = _heights(curve, metric)
        earlier = sum(point["epoch"] <= (1 - _LAST_PART) * curve[-1]["epoch"] for point in curve)
        if not earlier:
            return False
        gains.append(heights[-1] - max(heights[:earlier]))
        levels.append(abs(heights[-1]))
    return bool(np.mean(gains) * factor > min(0.5, 0.05 * np.mean(levels) * factor))

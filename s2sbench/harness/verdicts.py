"""Which differences are real, and which results deserve a second look."""

import itertools
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from s2sbench.measure.accuracy import References
from s2sbench.measure.statistics import ALPHA, Estimate, difference, holm
from s2sbench.store.results import METRICS

Plugins = Mapping[str, Sequence[dict[str, str]]]  # Each variant's, with their names and kinds.


def _pairs(plugins: Plugins, baseline: str) -> Iterator[tuple[str, str, str]]:
    """(variant, against, the plugin it adds or ''): against the baseline, then one plugin apart."""
    names = [name for name in plugins if name != baseline]
    yield from ((name, baseline, "") for name in names if baseline in plugins)
    for pair in itertools.combinations(names, 2):
        small, large = sorted(pair, key=lambda name: len(plugins[name]))
        a, b = list(plugins[large]), list(plugins[small])
        added = [plugin["name"] for k, plugin in enumerate(a) if a[:k] + a[k + 1 :] == b]
        unlike = [x["kind"] == y["kind"] for x, y in zip(a, b, strict=False) if x != y]
        if added or (len(a) == len(b) and unlike == [True]):
            yield large, small, added[0] if added else ""


def compare(
    estimates: Mapping[str, Estimate], plugins: Plugins, baseline: str, metric: str
) -> list[dict[str, Any]]:
    pairs = list(_pairs(plugins, baseline))
    tests = [difference(estimates[variant], estimates[against]) for variant, against, _ in pairs]
    comparisons = []
    for (variant, against, added), (interval, _), p in zip(
        pairs, tests, holm([p for _, p in tests]), strict=True
    ):
        if min(len(estimates[variant].seeds), len(estimates[against].seeds)) < 2:
            verdict = "unknown"
        elif p >= ALPHA:
            verdict = "unclear"
        else:
            verdict = "gain" if interval["mean"] * METRICS[metric].sign > 0 else "loss"
        comparisons.append(
            {
                "variant": variant,
                "against": against,
                "added": added,
                "difference": interval,
                "p": p,
                "verdict": verdict,
            }
        )
    return comparisons


def still_improving(curves: Sequence[Sequence[dict[str, float]]], metric: str) -> bool:
    """Whether the last epoch was the best by half a point, or 5% of a small score, averaged over seeds."""
    _, factor, sign = METRICS[metric]
    if any(len(curve) < 2 for curve in curves):
        return False
    gains = [sign * curve[-1][metric] - max(sign * point[metric] for point in curve[:-1]) for curve in curves]
    level = np.mean([abs(curve[-1][metric]) for curve in curves])
    return bool(np.mean(gains) * factor > min(0.5, 0.05 * level * factor))


def collapsed(outputs: Sequence[str], references: References) -> bool:
    """Whether five outputs make up most of them, although the references are varied."""

    def top_share(texts: Sequence[str]) -> float:
        return sum(count for _, count in Counter(texts).most_common(5)) / len(texts)

    return top_share(outputs) > max(0.6, 2 * top_share([targets[0] for targets in references.targets]))

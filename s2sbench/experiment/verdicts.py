"""Which differences are real: in score, and in learning speed."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

from s2sbench.measure.learning import CURVE_POINTS, log_speedup
from s2sbench.measure.statistics import ALPHA, Estimate, Uncertain, Variance, holm
from s2sbench.store.metrics import METRICS
from s2sbench.store.records import Comparison, Curve, Learning, Tuning, VariantRecord, Verdict
from s2sbench.store.results import Results
from s2sbench.store.statistics import read_statistics

# Trials are noisy, so equal variants may get different rates, and then all their seeds differ alike.
# Doubling the rate may nearly halve the steps needed, which two of these standard deviations cover.
_PER_DOUBLING = 0.3
_CLEAR_LEAD = 0.9  # Of the other's loss. Equal variants' trials have differed by a median of 7%.
#: With a run's name, it is a part of each of that run's rows in a comparison, unless the run is the first.
RUN_PART = "run="
Parts = Mapping[str, Sequence[str] | None]  # By row. Those of another system are unknown.


@dataclass(frozen=True)
class Evidence:
    """One row's, on one data set."""

    score: Estimate
    curves: list[Curve]
    curve_metric: str
    tuning: Tuning
    trained_on: str = ""  # A hash, where rows come from several runs.

    @classmethod
    def read(cls, record: VariantRecord, folder: Path, metric: str, curve_metric: str) -> "Evidence":
        curves = [seed["train"]["curve"] for seed in record["seeds"] if "train" in seed]
        statistics = [read_statistics(folder / seed["statistics"])[metric] for seed in record["seeds"]]
        origin = record.get("origin", {"metric": curve_metric, "trained_on": ""})
        estimate = Estimate.of(metric, statistics)
        return cls(estimate, curves, origin["metric"], record["tuning"], origin["trained_on"])

    def curves_compare(self, other: "Evidence") -> bool:
        alike = (self.curve_metric, self.trained_on) == (other.curve_metric, other.trained_on)
        return alike and bool(self.curves and other.curves)

    def tuned_unlike(self, other: "Evidence") -> bool:
        both_tuned = bool(self.tuning["trials"] and other.tuning["trials"])
        return both_tuned and self.tuning["chosen"] != other.tuning["chosen"]


def parts_of(records: Sequence[VariantRecord]) -> Parts:
    return {record["name"]: None if "outputs" in record else record["parts"] for record in records}


def planned_pairs(parts: Parts, baseline: str) -> Iterator[tuple[str, str, str]]:
    """(variant, against, the part it adds or ''): against the baseline, then a part against its absence."""
    names = [name for name in parts if name != baseline]
    yield from ((name, baseline, "") for name in names if baseline in parts)
    known = {name: list(own) for name in names if (own := parts[name]) is not None}
    for pair in itertools.combinations(known, 2):
        small, large = sorted(pair, key=lambda name: len(known[name]))
        more = known[large]
        added = [part for k, part in enumerate(more) if _same(more[:k] + more[k + 1 :], known[small])]
        if added:
            yield large, small, "" if added[0].startswith(RUN_PART) else added[0]


def _same(a: Sequence[str], b: Sequence[str]) -> bool:
    """The order of transforms matters, and that of settings does not."""

    def plugins(parts: Sequence[str]) -> list[str]:
        return [part for part in parts if "=" not in part.partition("(")[0]]

    return sorted(a) == sorted(b) and plugins(a) == plugins(b)


def _score_difference(a: Evidence, b: Evidence) -> Uncertain:
    difference = a.score - b.score
    if not a.tuned_unlike(b) or min(len(a.score.seeds), len(b.score.seeds)) < 2:
        return difference
    # A trial is one model, so each side's choice may be off by about one model's noise.
    noise = a.score.seeds.var(ddof=1) + b.score.seeds.var(ddof=1)
    return difference.with_part(Variance(float(noise), len(a.score.seeds) + len(b.score.seeds) - 2, "tuning"))


def _ahead_at_every_rate(a: Tuning, b: Tuning) -> bool:
    """By their loss in the trials that both had, five or more: then no choice of rate explains a's lead."""

    def losses(tuning: Tuning) -> dict[Any, float]:
        return {
            frozenset((k, v) for k, v in trial.items() if k not in ("score", "loss")): trial["loss"]
            or math.inf
            for trial in tuning["trials"]
        }

    ours, theirs = losses(a), losses(b)
    ratios = [ours[settings] / theirs[settings] for settings in ours.keys() & theirs.keys()]
    return len(ratios) >= 5 and all(ratio < 1 for ratio in ratios) and median(ratios) < _CLEAR_LEAD


def _speedup(a: Evidence, b: Evidence) -> Uncertain | None:
    found = log_speedup(a.curves, b.curves, a.curve_metric) if a.curves_compare(b) else None
    if not found or not a.tuned_unlike(b):
        return found
    faster, slower = (a.tuning, b.tuning) if found.value > 0 else (b.tuning, a.tuning)
    if _ahead_at_every_rate(faster, slower):
        return found
    doublings = abs(math.log2(faster["chosen"]["learning_rate"] / slower["chosen"]["learning_rate"]))
    return found.with_part(Variance((_PER_DOUBLING * max(1, doublings)) ** 2, math.inf, "tuning"))


def _curve_points(a: Evidence, b: Evidence) -> int:
    return max(map(len, a.curves + b.curves)) if a.curves_compare(b) else 0


def _verdict(improvement: float, p: float, known: bool) -> Verdict:
    if not known:
        return "unknown"
    return "unclear" if p >= ALPHA else "gain" if improvement > 0 else "loss"


@dataclass(frozen=True)
class _Contrast:
    """Two rows, averaged over the data sets."""

    difference: Uncertain
    speedup: Uncertain | None
    seeds: int
    sentences: int
    points: int

    @classmethod
    def of(cls, a: Sequence[Evidence], b: Sequence[Evidence]) -> "_Contrast":
        speedups = list(filter(None, map(_speedup, a, b)))
        return cls(
            Uncertain.average(list(map(_score_difference, a, b))),
            Uncertain.average(speedups) if len(speedups) == len(a) else None,
            min(len(each.score.seeds) for each in (*a, *b)),
            sum(each.score.sentences for each in a),
            min(map(_curve_points, a, b)),
        )

    def score_p(self) -> float:
        """However large a difference is, n sentences can all favour one side by luck, once in 2^(n−1)."""
        return max(self.difference.p(), 2.0 ** (1 - self.sentences))

    def learning(self, p: float) -> Learning:
        if self.speedup is None:
            return Learning(ratio=None, p=None, verdict="unknown")
        known = self.seeds > 1 and self.points >= CURVE_POINTS
        return Learning(ratio=self.speedup.ratio(), p=p, verdict=_verdict(self.speedup.value, p, known))


def compare(evidence: Mapping[str, Sequence[Evidence]], parts: Parts, baseline: str) -> list[Comparison]:
    """Each row has evidence from each data set. Each kind of verdict is corrected on its own."""
    pairs = list(planned_pairs(parts, baseline))
    contrasts = [_Contrast.of(evidence[variant], evidence[against]) for variant, against, _ in pairs]
    score_ps = holm([contrast.score_p() for contrast in contrasts])
    # Rows without curves take no test of learning speed, so they cost the others none of its power.
    tested = iter(holm([each.speedup.p() if each.speedup else 1 for each in contrasts if each.points]))
    learning_ps = [next(tested) if contrast.points else 1 for contrast in contrasts]
    comparisons = []
    for (variant, against, added), contrast, p, learning_p in zip(
        pairs, contrasts, score_ps, learning_ps, strict=True
    ):
        scale, difference = METRICS[evidence[variant][0].score.metric], contrast.difference
        comparisons.append(
            Comparison(
                variant=variant,
                against=against,
                added=added,
                difference=difference.interval(-scale.top, scale.top),
                p=p,
                verdict=_verdict(difference.value * scale.sign, p, contrast.seeds > 1),
                limited_by=difference.largest_source(),
                learning=contrast.learning(learning_p),
            )
        )
    return comparisons


def of_rows(results: Results) -> list[Comparison]:
    """On one data set."""
    metric = results["metric"]
    evidence = {v["name"]: [Evidence.read(v, results.folder, metric, metric)] for v in results.variants}
    return compare(evidence, parts_of(results.variants), results["baseline"])

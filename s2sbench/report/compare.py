"""Two runs side by side, and thresholds on how far the second may fall behind."""

import re
from dataclasses import dataclass
from typing import Any

from s2sbench.errors import UsageError, unknown
from s2sbench.report.rows import Grid, shown_metrics
from s2sbench.report.wording import compact, figure
from s2sbench.store.results import METRICS, Results
from s2sbench.values import split_list

_COSTS = {
    "speed": lambda variant: variant["decoding"]["against_reference"]["mean"],
    "flops": lambda variant: variant["flops"]["per_sentence"],
    "parameters": lambda variant: variant["parameters"],
}
_SPEED_METHOD = ("backend", "device", "beam", "threads")


@dataclass(frozen=True)
class Threshold:
    """A negative limit bounds a fall, and a positive one a rise."""

    name: str
    limit: float
    relative: bool
    bounds_a_fall: bool

    @classmethod
    def parse(cls, text: str) -> "Threshold":
        if not (match := re.fullmatch(r"(\w+):([-+](?:\d+\.?\d*|\.\d+))(%?)", text.lower().replace(" ", ""))):
            raise UsageError(
                f"cannot read the threshold '{text}'. Give it a sign: bleu:-0.5, speed:-10% or flops:+5%."
            )
        if match[1] not in METRICS and match[1] not in _COSTS:
            raise unknown("threshold", match[1], [*METRICS, *_COSTS])
        return cls(match[1], float(match[2]), bool(match[3]), match[2].startswith("-"))

    def breach(self, old: dict[str, Any], new: dict[str, Any]) -> str:
        before, after = _value(self.name, old), _value(self.name, new)
        change = (after - before) * (100 / max(abs(before), 1e-12) if self.relative else 1)
        unit = "%" * self.relative
        if change < self.limit if self.bounds_a_fall else change > self.limit:
            return f"{new['name']}: {self.name} changed by {change:+.3g}{unit}, past {self.limit:+g}{unit}"
        return ""


def _value(name: str, variant: dict[str, Any]) -> float:
    """In the units that tables show."""
    return (
        _COSTS[name](variant) if name in _COSTS else variant["metrics"][name]["mean"] * METRICS[name].factor
    )


def _cell(name: str, old: dict[str, Any], new: dict[str, Any]) -> list[str]:
    if name in _COSTS:
        before, after = _value(name, old), _value(name, new)
        return [f"{compact(before)} → {compact(after)}", f"{after / before - 1:+.0%}"]
    before, after = (variant["metrics"][name]["mean"] for variant in (old, new))
    return [f"{figure(name, before)} → {figure(name, after)}", figure(name, after - before, "+")]


def compare(
    old: Results, new: Results, fail_on: str = "", costs_only: bool = False
) -> tuple[Grid, list[str]]:
    """The shared variants' figures, and each breach of a threshold."""
    thresholds = [Threshold.parse(text) for text in split_list(fail_on)]
    named = {threshold.name for threshold in thresholds}
    if old["evaluation"]["hash"] != new["evaluation"]["hash"] and (not costs_only or named & METRICS.keys()):
        raise UsageError(
            "these runs were scored on different test data, so their accuracies cannot be compared. "
            "Score both on one file with `s2sbench evaluate RUN --test FILE`, or give --costs-only."
        )
    later = {variant["name"]: variant for variant in new["variants"]}
    pairs = [(variant, later[variant["name"]]) for variant in old["variants"] if variant["name"] in later]
    if not pairs:
        raise UsageError("these runs have no variant in common.")
    unlike = [key for key in _SPEED_METHOD if old["speed"][key] != new["speed"][key]]
    if unlike and "speed" in named:
        raise UsageError(f"these runs' speeds were measured with a different {' and '.join(unlike)}.")
    columns = ([] if costs_only else shown_metrics(new, 2)) + ["flops"] + ([] if unlike else ["speed"])
    labels = {name: scale.label for name, scale in METRICS.items()}
    labels |= {"flops": "FLOPs /sent.", "speed": "speed, × reference"}
    rows = [[[a["name"]], *(_cell(name, a, b) for name in columns)] for a, b in pairs]
    breaches = [text for pair in pairs for threshold in thresholds if (text := threshold.breach(*pair))]
    if thresholds:
        breaches += [
            f"{v['name']}: missing from the second run" for v in old["variants"] if v["name"] not in later
        ]
    return Grid(["variant", *(labels[name] for name in columns)], rows), breaches

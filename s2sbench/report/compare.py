"""Two runs side by side, and thresholds on how far the second may fall behind."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from s2sbench.errors import UsageError, unknown
from s2sbench.report.rows import Grid, comparable, fewest_metrics, shown_metrics
from s2sbench.report.wording import compact, figure
from s2sbench.settings import FILE_SETTINGS
from s2sbench.store.metrics import METRICS
from s2sbench.store.results import Results, shared_metrics
from s2sbench.values import split_list

_COSTS = {
    "speed": lambda variant: variant["decoding"]["against_reference"]["mean"],
    "flops": lambda variant: variant["flops"]["per_sentence"],
    "parameters": lambda variant: variant["parameters"],
}
_UNTIMED = "outcome of the time phase"
_SPEED_METHOD = "device", "beam", "threads"
#: Settings that say nothing of how a model was trained or decoded.
_INCIDENTAL = {"plugins", "variants", "vary", "baseline", "out", "executor", "threads", *FILE_SETTINGS}
_INCIDENTAL |= {"defaults", "extra_metrics"}


@dataclass(frozen=True)
class Threshold:
    """A negative limit bounds a fall, and a positive one a rise."""

    name: str
    limit: float
    relative: bool
    bounds_a_fall: bool

    @classmethod
    def parse(cls, text: str, metrics: Mapping[str, str]) -> "Threshold":
        if not (match := re.fullmatch(r"(.+):([-+](?:\d+\.?\d*|\.\d+))(%?)", text.lower().replace(" ", ""))):
            raise UsageError(
                f"cannot read the threshold '{text}'. Give it a sign: bleu:-0.5, speed:-10% or flops:+5%."
            )
        known = {key.lower(): name for key, name in metrics.items()} | {name: name for name in _COSTS}
        if match[1] not in known:
            raise unknown("threshold", match[1], known)
        return cls(known[match[1]], float(match[2]), bool(match[3]), match[2].startswith("-"))

    def breach(self, old: dict[str, Any], new: dict[str, Any]) -> str:
        if not _both_have(self.name, old, new):
            return f"{new['name']}: not scored by {self.name} in both runs"
        before, after = _value(self.name, old), _value(self.name, new)
        change = (after - before) * (100 / max(abs(before), 1e-12) if self.relative else 1)
        unit = "%" * self.relative
        if change < self.limit if self.bounds_a_fall else change > self.limit:
            return f"{new['name']}: {self.name} changed by {change:+.3g}{unit}, past {self.limit:+g}{unit}"
        return ""


def _both_have(name: str, old: dict[str, Any], new: dict[str, Any]) -> bool:
    if name in _COSTS:
        return "outputs" not in old and "outputs" not in new
    return name in old["metrics"] and name in new["metrics"]


def _value(name: str, variant: dict[str, Any]) -> float:
    """In the units that tables show."""
    return (
        _COSTS[name](variant) if name in _COSTS else variant["metrics"][name]["mean"] * METRICS[name].factor
    )


def _cell(name: str, old: dict[str, Any], new: dict[str, Any]) -> list[str]:
    if not _both_have(name, old, new):
        return [""]
    if name in _COSTS:
        before, after = _value(name, old), _value(name, new)
        return [f"{compact(before)} → {compact(after)}", f"{after / before - 1:+.0%}"]
    before, after = (variant["metrics"][name]["mean"] for variant in (old, new))
    change = [figure(name, after - before, "+")] if comparable(name, old, new) else []
    return [f"{figure(name, before)} → {figure(name, after)}", *change]


def differences(old: Results, new: Results) -> list[str]:
    """In how the two runs trained and decoded, as far as both record it."""

    def described(results: Results) -> dict[str, Any]:
        tokenizers = zip(
            ("source_tokenizer", "target_tokenizer"), results["data"].get("tokenizers", ()), strict=False
        )
        if not results["settings"]["beam"]:  # Only other systems' outputs.
            return {}
        rate = {"learning_rate": "tuned"} if results["settings"].get("learning_rate") is None else {}
        settings = results["settings"] | dict(tokenizers) | rate | {"beam": results["settings"]["beam"][0]}
        return {name: value for name, value in settings.items() if name not in _INCIDENTAL}

    before, after = described(old), described(new)
    return [
        f"{name} {value} → {after[name]}" for name, value in before.items() if after.get(name, value) != value
    ]


def refuse_other_test_data(old: Results, new: Results) -> None:
    if old["evaluation"]["hash"] != new["evaluation"]["hash"]:
        raise UsageError(
            f"{old.folder} and {new.folder} were scored on different test data, so their accuracies cannot "
            "be compared. Score both on one file with `s2sbench evaluate RUN --test FILE`, or give two runs "
            "with --costs-only."
        )


def unlike_timing(old: Results, new: Results) -> list[str]:
    if not (old["speed"] and new["speed"]):
        return [_UNTIMED]
    unlike = [key for key in _SPEED_METHOD if old["speed"][key] != new["speed"][key]]
    if old["environment"]["instruction_set"] != new["environment"]["instruction_set"]:
        unlike.append("instruction set")
    return unlike


def _unlike_speeds(old: Results, new: Results, pairs: list[tuple[Any, Any]]) -> list[str]:
    """The reference runs in fp32, and each instruction set gains its own factor by rounding."""
    if not all(a["decoding"] and b["decoding"] for a, b in pairs):
        return [_UNTIMED]
    return unlike_timing(old, new) + [
        key
        for key in ("backend", "precision")
        if any(a["decoding"][key] != b["decoding"][key] for a, b in pairs)
    ]


def compare(
    old: Results, new: Results, fail_on: str = "", costs_only: bool = False
) -> tuple[Grid, list[str]]:
    """The shared variants' figures, and each breach of a threshold."""
    metrics = shared_metrics(new, old)
    thresholds = [Threshold.parse(text, metrics) for text in split_list(fail_on)]
    named = {threshold.name for threshold in thresholds}
    if not costs_only or named - _COSTS.keys():
        refuse_other_test_data(old, new)
    later = {variant["name"]: variant for variant in new["variants"]}
    pairs = [(variant, later[variant["name"]]) for variant in old["variants"] if variant["name"] in later]
    if not pairs:
        raise UsageError("these runs have no variant in common.")
    retokenised = old["data"].get("tokenizers", [""])[-1] != new["data"].get("tokenizers", [""])[-1]
    if retokenised and not all(a["target_tokens"] and b["target_tokens"] for a, b in pairs):  # Format 1.
        pairs = [(a | {"target_tokens": "old"}, b | {"target_tokens": "new"}) for a, b in pairs]
    if by_token := [
        name for name in named - _COSTS.keys() if not all(comparable(name, *pair) for pair in pairs)
    ]:
        raise UsageError(f"these runs have different target tokens, so {by_token[0]} cannot be compared.")
    unlike = _unlike_speeds(old, new, pairs)
    if unlike and "speed" in named:
        raise UsageError(f"these runs' speeds were measured with a different {' and '.join(unlike)}.")
    shown = [name for name in shown_metrics(new) if name in metrics][: max(2, fewest_metrics(new))]
    columns = ([] if costs_only else shown) + ["flops"] + ([] if unlike else ["speed"])
    labels = {name: METRICS[name].label for name in shown}
    labels |= {"flops": "FLOPs /sent.", "speed": "speed, × reference"}
    rows = [[[a["name"]], *(_cell(name, a, b) for name in columns)] for a, b in pairs]
    breaches = [text for pair in pairs for threshold in thresholds if (text := threshold.breach(*pair))]
    if thresholds:
        breaches += [
            f"{v['name']}: missing from the second run" for v in old["variants"] if v["name"] not in later
        ]
    return Grid(["variant", *(labels[name] for name in columns)], rows), breaches

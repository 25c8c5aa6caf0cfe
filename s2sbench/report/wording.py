"""Figures and verdicts in words, shared by every view."""

import re
from typing import Any

from s2sbench.store.results import METRICS, Results

# Control characters could drive a terminal, or reorder what it shows.
_CONTROLS = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def visible(text: str) -> str:
    return _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], text)


def figure(metric: str, value: float, sign: str = "") -> str:
    """A metric as it is shown: shares in per cent."""
    value *= METRICS[metric].factor
    digits = ".1f" if metric != "perplexity" else ".3g" if value > 999 else ".2f"
    return f"{value:{sign}z{digits}}"


def compact(value: float) -> str:
    """Three digits and a prefix: 12.3k, 1.20M."""
    for prefix in ("", "k", "M", "G"):
        if value < 999.5 or prefix == "G":
            break
        value /= 1000
    return f"{value:.{0 if value >= 99.95 else 1 if value >= 9.995 else 2}f}{prefix}"


def half_width(interval: dict[str, float]) -> float:
    return (interval["high"] - interval["low"]) / 2


def _cost(results: Results, comparison: dict[str, Any]) -> str:
    new, old = (results.variant(comparison[key])["flops"] for key in ("variant", "against"))
    for key, what in (("decoder_per_token", "the decoder FLOPs"), ("per_sentence", "the FLOPs")):
        if abs((ratio := new[key] / old[key]) - 1) >= 0.005:
            return f"for {ratio:.{1 if abs(ratio - 1) > 0.15 else 2}f}× {what}"
    return "at the same FLOPs"


def verdict(results: Results, comparison: dict[str, Any]) -> str:
    metric, variant, against = results["metric"], comparison["variant"], comparison["against"]
    subject = variant if against == results["baseline"] else f"{variant} against {against}"
    subject = f"{comparison['added']} on top of {against}" if comparison["added"] else subject
    mean, low, high = (comparison["difference"][key] for key in ("mean", "low", "high"))
    change = f"{figure(metric, mean, '+')} {METRICS[metric].label}"
    interval = f"[{figure(metric, low)}, {figure(metric, high)}]"
    if comparison["verdict"] == "unclear":
        return f"{subject}: no clear difference, {change} {interval}"
    if comparison["verdict"] == "unknown":
        return f"{subject}: {change} {interval} {_cost(results, comparison)}"
    return f"{subject}: a {comparison['verdict']}, {change} {interval} {_cost(results, comparison)}"


def cautions(results: Results) -> list[str]:
    variants, evaluation = results["variants"], results["evaluation"]
    found = [f"{failure['variant']} FAILED: {failure['error']}" for failure in results["failures"]]
    if any(len(variant["seeds"]) == 1 for variant in variants):
        found.append("With one seed, seed noise is unknown: intervals cover only the choice of sentences.")
    if any(
        c["verdict"] == "unclear" and c["difference"]["low"] * c["difference"]["high"] > 0
        for c in results["comparisons"]
    ):
        found.append(
            f"An interval can leave out 0 and still be unclear, since verdicts allow for making "
            f"{len(results['comparisons'])} comparisons. More --seeds would settle it."
        )
    if names := [variant["name"] for variant in variants if variant["still_improving"]]:
        found.append(
            f"Still improving at the last epoch: {', '.join(names)}. More --epochs may change the verdicts."
        )
    if names := [variant["name"] for variant in variants if variant["collapsed"]]:
        found.append(f"Outputs have collapsed to a few: {', '.join(names)}. Train longer, or on more data.")
    if evaluation["overlap"]:
        found.append(
            f"{evaluation['overlap']:.1%} of the {evaluation['split']} sources also occur in training."
        )
    exact = [variant["name"] for variant in variants if variant["decoding"]["precision"] == "fp32"]
    if 0 < len(exact) < len(variants):
        found.append(
            f"Timed in fp32, unlike the others, since screening does not suit them: {', '.join(exact)}."
        )
    for variant in variants:
        notes = variant["decoding"]["note"], variant["seeds"][0]["train"]["note"]
        found += [f"{variant['name']} {note}" for note in notes if note]
    return list(dict.fromkeys(found))


def title(results: Results) -> str:
    seeds, evaluation = results["settings"]["seeds"], results["evaluation"]
    pairs = f"{evaluation['pairs']:,} {evaluation['split']} pairs"
    return f"{results['data']['name']}: {pairs}, {seeds} seed{'s' * (seeds > 1)}"


def method(results: Results) -> str:
    text = "± is a 95% interval. Decoding: {backend} on {device}, beam {beam}, {threads} threads."
    best = {variant["name"]: variant["decoding"]["best"] for variant in results["variants"]}
    faster = [
        f"{name} {compact(own['sentences_per_second']['mean'])}"
        for name, own in best.items()
        if own["backend"] != results["speed"]["backend"]
    ]
    return text.format(**results["speed"]) + (
        f" Sentences/s on native: {', '.join(faster)}." if faster else ""
    )

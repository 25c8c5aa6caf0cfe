"""Figures and verdicts in words, shared by every view."""

import re
from collections.abc import Collection, Mapping
from typing import Any

from s2sbench.store.metrics import METRICS
from s2sbench.store.records import Comparison, Failure, Interval, Learning
from s2sbench.store.results import Results

# Control characters could drive a terminal, or reorder what it shows; and XML cannot hold the last ones.
_CONTROLS = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
_LIMITS = {"seeds": "seeds", "sentences": "test sentences", "tuning": "the noise of tuning"}


def visible(text: str) -> str:
    return _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], text)


def figure(metric: str, value: float, sign: str = "") -> str:
    """A metric as it is shown: shares in per cent."""
    value *= METRICS[metric].factor
    digits = f".{METRICS[metric].decimals}f" if metric != "perplexity" else ".3g" if value > 999 else ".2f"
    return f"{value:{sign}z{digits}}"


def compact(value: float) -> str:
    """Three digits and a prefix: 12.3k, 1.20M."""
    for prefix in ("", "k", "M", "G"):
        if value < 999.5 or prefix == "G":
            break
        value /= 1000
    return f"{value:.{0 if value >= 99.95 else 1 if value >= 9.995 else 2}f}{prefix}"


def half_width(interval: Interval) -> float:
    return (interval["high"] - interval["low"]) / 2


def times(ratio: float) -> str:
    """Near 1, a second decimal tells which side of 1 it is on."""
    return f"{ratio:.{2 if ratio < 1.15 else 1 if ratio < 99.95 else 0}f}"


def _cost(results: Results, comparison: Comparison) -> str:
    new, old = (results.variant(name)["flops"] for name in (comparison["variant"], comparison["against"]))
    if not (new and old):
        return ""
    ratio = new["per_sentence"] / old["per_sentence"]
    return ", at the same FLOPs" if abs(ratio - 1) < 0.005 else f", for {times(ratio)}× the FLOPs"


def _score(metric: str, comparison: Comparison) -> str:
    label, difference = METRICS[metric].label, comparison["difference"]
    change = figure(metric, difference["mean"], "+")
    interval = f"[{figure(metric, difference['low'])}, {figure(metric, difference['high'])}]"
    if comparison["verdict"] == "unknown":
        return f"{change} {label} {interval}"
    if comparison["verdict"] != "unclear":
        return f"a {comparison['verdict']}, {change} {label} {interval}"
    largest = figure(metric, max(-difference["low"], difference["high"]))
    limit = f", limited by {_LIMITS[comparison['limited_by']]}" if comparison["limited_by"] else ""
    return f"no clear difference in {label}, {change} {interval} (over {largest} is ruled out{limit})"


def _learning(learning: Learning) -> str:
    if (ratio := learning["ratio"]) is None or learning["verdict"] == "unknown":
        return ""
    interval = f"[{times(ratio['low'])}, {times(ratio['high'])}]"
    if learning["verdict"] == "unclear":
        return f"; no clear difference in learning speed, {times(ratio['mean'])}× {interval}"
    return f"; learns {'only ' * (learning['verdict'] == 'loss')}{times(ratio['mean'])}× as fast {interval}"


def verdict(results: Results, comparison: Comparison) -> str:
    variant, against = comparison["variant"], comparison["against"]
    subject = variant if against == results["baseline"] else f"{variant} against {against}"
    if comparison["added"] not in ("", variant):
        subject = f"{comparison['added']} on top of {against}"
    findings = _score(results["metric"], comparison) + _learning(comparison["learning"])
    return f"{subject}: {findings}{_cost(results, comparison)}"


def tone(comparison: Comparison) -> str:
    """The verdict on the score, or where that is unclear the one on learning speed."""
    return comparison["learning"]["verdict"] if comparison["verdict"] == "unclear" else comparison["verdict"]


def ensemble_name(variant: Mapping[str, Any]) -> str:
    return f"{variant['name']} ×{len(variant['seeds'])}"


def failed(failure: Failure) -> str:
    return f"{failure['variant']} FAILED: {failure['error']}"


def counted(counts: Collection[int], noun: str) -> str:
    """`3 seeds`, or `1 to 3 seeds`."""
    fewest, most = min(counts), max(counts)
    return f"{fewest:,} to " * (fewest < most) + f"{most:,} {noun}{'s' * (most != 1)}"


def held_out(results: Results) -> str:
    """What was decoded: each distinct source, once."""
    split, pairs, sources = results["evaluation"]["split"], results["evaluation"]["pairs"], results.sources
    if pairs == sources:
        return counted([pairs], f"{split} pair")
    return f"{counted([sources], f'{split} source')} from {pairs:,} pairs"


def title(results: Results) -> str:
    seeds = [len(variant["seeds"]) for variant in results.variants] or [results["settings"]["seeds"]]
    return f"{results['data']['name']}: {held_out(results)}, {counted(seeds, 'seed')}"


def ignored(results: Results) -> str:
    found = results["evaluation"].get("ignored")
    return f" Scores ignore {' and '.join(found)}." if found else ""


def _spell(settings: dict[str, Any]) -> str:
    return " ".join(
        f"{value:g}" if name == "learning_rate" else f"{name}={value}" for name, value in settings.items()
    )


def method(results: Results) -> str:
    text = "± is a 95% interval." + ignored(results)
    if results["speed"]:
        text += " Decoding: {backend} on {device}, beam {beam}, ".format(**results["speed"])
        text += f"{counted([results['speed']['threads']], 'thread')}."
    speeds = {v["name"]: v["decoding"] for v in results.variants if v["decoding"] and results["speed"]}
    elsewhere = [
        f"{name} on {own['backend']}"
        for name, own in speeds.items()
        if own["backend"] != results["speed"]["backend"]
    ]
    faster = [
        f"{name} {compact(own['best']['sentences_per_second']['mean'])}"
        for name, own in speeds.items()
        if own["best"]["backend"] == "native" != own["backend"]
    ]
    tuned = [
        f"{v['name']} {_spell(v['tuning']['chosen'])}" for v in results.variants if v["tuning"]["trials"]
    ]
    text += f" But {', '.join(elsewhere)}." if elsewhere else ""
    text += f" Sentences/s on native: {', '.join(faster)}." if faster else ""
    return text + (f" Tuned rates: {', '.join(tuned)}." if tuned else "")

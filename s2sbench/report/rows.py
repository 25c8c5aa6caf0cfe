"""Results as rows of text, for any kind of table."""

from dataclasses import dataclass
from typing import Any

from s2sbench.report.wording import compact, figure, half_width
from s2sbench.store.results import METRICS, Results

_COMPANIONS = {"bleu": "chrf", "chrf": "bleu", "word_error": "token_error", "token_error": "word_error"}


@dataclass
class Grid:
    """A cell is a figure, then lines that qualify it."""

    header: list[str]
    rows: list[list[list[str]]]


def entries(results: Results) -> list[dict[str, Any]]:
    """The variants, each followed by its ensemble in the same shape."""
    found = []
    for variant in results["variants"]:
        found.append(variant)
        if "ensemble" in variant:
            count = len(variant["seeds"])
            costs = {
                "parameters": variant["parameters"] * count,
                "flops": {k: v * count for k, v in variant["flops"].items()},
            }
            found.append({"name": f"{variant['name']} ×{count}", **costs, **variant["ensemble"]})
    return found


def shown_metrics(results: Results, count: int | None = None) -> list[str]:
    """The main metric first, and then those that suit it best."""
    main = results["metric"]
    second = _COMPANIONS.get(main)
    others = ["token_accuracy", second, "exact_match", "bleu", "chrf", "perplexity"]
    if main.endswith("error"):
        others = [second, "token_accuracy", "perplexity"]
    if not any(variant["metrics"]["bleu"]["mean"] for variant in results["variants"]):
        others = [metric for metric in others if metric != "bleu"]  # Outputs of under four words.
    return list(dict.fromkeys(metric for metric in [main, *others] if metric))[:count]


def _accuracy(metric: str, entry: dict[str, Any], baseline: dict[str, Any] | None) -> list[str]:
    interval = entry["metrics"][metric]
    cell = [f"{figure(metric, interval['mean'])} ±{figure(metric, half_width(interval))}"]
    if baseline:
        cell.append(figure(metric, interval["mean"] - baseline["metrics"][metric]["mean"], "+"))
    return cell


def _cost(value: Any, base: Any) -> list[str]:
    """A count, or a rate with its interval; and its ratio to the baseline's."""
    if value is None:
        return [""]
    if not isinstance(value, dict):
        return [compact(value), *([f"{value / base:.2f}×"] if base else [])]
    spread = half_width(value) / value["mean"]
    cell = compact(value["mean"]) + (f" ±{spread:.0%}" if spread else "")
    return [cell, *([f"{value['mean'] / base['mean']:.2f}×"] if base else [])]


def _costs(entry: dict[str, Any] | None) -> list[Any]:
    if entry is None:
        return [None] * 4
    speeds = [entry.get("train_tokens_per_second"), entry["decoding"]["sentences_per_second"]]
    return [entry["parameters"], entry["flops"]["per_sentence"], *speeds]


def main_grid(results: Results, metric_count: int | None = None) -> Grid:
    metrics = shown_metrics(results, metric_count)
    baseline = next((v for v in results["variants"] if v["name"] == results["baseline"]), None)
    labels = [METRICS[metric].heading for metric in metrics]
    rows = []
    for entry in entries(results):
        against = None if entry is baseline else baseline
        accuracy = [_accuracy(metric, entry, against) for metric in metrics]
        rows.append([[entry["name"]], *accuracy, *map(_cost, _costs(entry), _costs(against))])
    return Grid(["variant", *labels, "params", "FLOPs /sent.", "train tokens/s", "decode sent./s"], rows)


def beam_grid(results: Results) -> Grid | None:
    beams, metric = sorted(set(results["settings"]["beam"])), results["beam_metric"]
    if len(beams) < 2:
        return None

    def cell(entry: dict[str, Any], beam: str) -> list[str]:
        return [
            figure(metric, entry["by_beam"][beam]),
            compact(entry["decoding"]["by_beam"][beam]["mean"]) + "/s",
        ]

    rows = [[[entry["name"]], *(cell(entry, str(beam)) for beam in beams)] for entry in entries(results)]
    return Grid([f"{METRICS[metric].label}, sentences/s", *(f"beam {beam}" for beam in beams)], rows)

"""Results as rows of text, for any kind of table."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from s2sbench.report.wording import compact, ensemble_name, figure, half_width, method, times
from s2sbench.store.metrics import METRICS, PHONE_ERROR
from s2sbench.store.records import Interval
from s2sbench.store.results import Results

_COMPANIONS = {"bleu": "chrf", "chrf": "bleu", "word_error": "token_error", "token_error": "word_error"}
_COMPANIONS[PHONE_ERROR] = "word_error"
_COSTS = "params", "FLOPs /sent.", "train tokens/s", "decode sent./s"
_STARS = {"gain": "*", "loss": "*", "unclear": " ", "unknown": " "}
_MOST_TALL_ROWS = 8


@dataclass
class Grid:
    """A cell is a figure, then lines that qualify it."""

    header: list[str]
    rows: list[list[list[str]]]

    def filled(self) -> "Grid":
        """Without the columns that no row has a figure in."""
        kept = [i for i in range(len(self.header)) if not self.rows or any(row[i][0] for row in self.rows)]
        return Grid([self.header[i] for i in kept], [[row[i] for i in kept] for row in self.rows])


def entries(results: Results) -> list[dict[str, Any]]:
    """The variants, each followed by its ensemble in the same shape."""
    found = []
    for variant in results["variants"]:
        found.append(variant)
        if "ensemble" in variant:
            count = len(variant["seeds"])
            costs = {
                "target_tokens": variant["target_tokens"],
                "parameters": variant["parameters"] * count,
                "flops": {k: v * count for k, v in variant["flops"].items()},
            }
            found.append({"name": ensemble_name(variant), **costs, **variant["ensemble"]})
    return found


def is_measured(results: Results, metric: str) -> bool:
    return any(metric in variant["metrics"] for variant in results.variants)


def _extra_metrics(results: Results) -> list[str]:
    phones = [PHONE_ERROR] * is_measured(results, PHONE_ERROR)
    return [*phones, *results["plugin_metrics"], *results["settings"].get("extra_metrics", ())]


def fewest_metrics(results: Results) -> int:
    """A table always shows those that the user asked for, and pronunciations' phone error."""
    return len({results["metric"], *_extra_metrics(results)} & results.metrics.keys())


def own_settings(results: Results) -> list[str]:
    """Where a row differs from the run, and neither its name nor its tuning says so."""
    found = []
    for variant in results.variants:
        said = variant["changes"].keys() | variant["tuning"]["chosen"].keys()
        own = variant.get("settings", {}).items()
        if unlike := [f"{k}={v}" for k, v in own if k not in said and results["settings"].get(k) != v]:
            found.append(f"{variant['name']} has {', '.join(unlike)}.")
    return found


def footnote(results: Results) -> str:
    return " ".join([method(results), *own_settings(results)])


def shown_metrics(results: Results, count: int | None = None) -> list[str]:
    """The main metric first, then those that the user added, and then those that suit it best."""
    main = results["metric"]
    second = _COMPANIONS.get(main)
    others = ["token_accuracy", second, "exact_match", "bleu", "chrf", "perplexity"]
    if main.endswith("error"):
        others = [second, "token_accuracy", "perplexity"]
    if not any(variant["metrics"]["bleu"]["mean"] for variant in results["variants"]):
        others = [metric for metric in others if metric != "bleu"]  # Outputs of under four words.
    if is_measured(results, PHONE_ERROR):  # It says what the token error would.
        others = [metric for metric in others if metric not in ("token_error", "bleu", "chrf")]
    others = [metric for metric in others if metric and is_measured(results, metric)]
    extra = [results.metrics.get(name) for name in _extra_metrics(results)]
    return list(dict.fromkeys(metric for metric in [main, *extra, *others] if metric))[:count]


def is_long(results: Results) -> bool:
    """A long table has one line a row, and carries its verdicts itself."""
    return len(results.variants) > _MOST_TALL_ROWS


def with_interval(metric: str, interval: Interval) -> str:
    """An interval that ends at 0 or 100 is lopsided."""
    mean = figure(metric, interval["mean"])
    below, above = (
        figure(metric, gap)
        for gap in (interval["mean"] - interval["low"], interval["high"] - interval["mean"])
    )
    return f"{mean} ±{above}" if above == below else f"{mean} +{above}−{below}"


def comparable(metric: str, a: Mapping[str, Any], b: Mapping[str, Any]) -> bool:
    """Format 1 did not record the tokens."""
    tokens = {a["target_tokens"], b["target_tokens"]} - {""}
    return not METRICS[metric].by_token or len(tokens) < 2


def _accuracy(metric: str, entry: dict[str, Any], baseline: dict[str, Any] | None) -> list[str]:
    if (interval := entry["metrics"].get(metric)) is None:  # A kept row, from before the metric was added.
        return [""]
    cell = [with_interval(metric, interval)]
    if baseline and metric in baseline["metrics"] and comparable(metric, entry, baseline):
        cell.append(figure(metric, interval["mean"] - baseline["metrics"][metric]["mean"], "+"))
    return cell


def _cost(value: Any, base: Any) -> list[str]:
    """A count, or a rate with its interval; and its ratio to the baseline's."""
    if value is None:
        return [""]
    if not isinstance(value, dict):
        return [compact(value), *([f"{value / base:.2f}×"] if base else [])]
    spread = half_width(value) / value["mean"]  # type: ignore[arg-type]
    cell = compact(value["mean"]) + (f" ±{spread:.0%}" if spread else "")
    return [cell, *([f"{value['mean'] / base['mean']:.2f}×"] if base else [])]


def _costs(entry: dict[str, Any]) -> list[Any]:
    decoding = entry["decoding"] and entry["decoding"]["sentences_per_second"]
    return [
        entry["parameters"],
        entry["flops"] and entry["flops"]["per_sentence"],
        entry.get("train_tokens_per_second"),
        decoding,
    ]


def main_grid(results: Results, metric_count: int | None = None) -> Grid:
    metrics, rows = shown_metrics(results, metric_count), []
    every = entries(results)
    baseline = next((entry for entry in every if entry["name"] == results["baseline"]), None)
    for entry in every:
        against = None if entry is baseline else baseline
        bases = _costs(against) if against else [None] * len(_COSTS)
        if against and not comparable("token_accuracy", entry, against):
            bases[_COSTS.index("train tokens/s")] = None
        accuracy = [_accuracy(metric, entry, against) for metric in metrics]
        rows.append([[entry["name"]], *accuracy, *map(_cost, _costs(entry), bases)])
    return Grid(["variant", *(METRICS[metric].heading for metric in metrics), *_COSTS], rows).filled()


def long_grid(results: Results) -> Grid:
    """One line a row. A star marks a clear difference from the baseline."""
    (metric, *extra), rows = shown_metrics(results, fewest_metrics(results)), []
    found = results.against_baseline()
    for entry in entries(results):
        change = learns = ""
        if comparison := found.get(entry["name"]):
            change = figure(metric, comparison["difference"]["mean"], "+") + _STARS[comparison["verdict"]]
            if ratio := comparison["learning"]["ratio"]:
                learns = f"{times(ratio['mean'])}×{_STARS[comparison['learning']['verdict']]}"
        _, flops, _, decoding = _costs(entry)
        main, *others = (_accuracy(each, entry, None)[0] for each in (metric, *extra))
        costs = compact(flops) if flops else "", compact(decoding["mean"]) if decoding else ""
        rows.append([[text] for text in (entry["name"], main, change, learns, *others, *costs)])
    main, *others = (METRICS[each].heading for each in (metric, *extra))
    return Grid(
        ["variant", main, "change", "learns", *others, "FLOPs /sent.", "decode sent./s"], rows
    ).filled()


def beam_grid(results: Results) -> Grid | None:
    beams, metric = sorted(set(results["settings"]["beam"])), results["beam_metric"]
    if len(beams) < 2 or metric is None:
        return None

    def cell(entry: dict[str, Any], beam: str) -> list[str]:
        speed = [compact(entry["decoding"]["by_beam"][beam]["mean"]) + "/s"] if entry["decoding"] else []
        return [figure(metric, entry["by_beam"][beam]), *speed]

    rows = [[[entry["name"]], *(cell(entry, str(beam)) for beam in beams)] for entry in entries(results)]
    return Grid([f"{METRICS[metric].label}, sentences/s", *(f"beam {beam}" for beam in beams)], rows)

"""Plots of results, as SVG."""

import io
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from s2sbench.report.rows import is_long
from s2sbench.report.wording import compact, visible
from s2sbench.store.metrics import METRICS, Scale
from s2sbench.store.results import Results

# Okabe and Ito's colours, which colour-blind readers can tell apart.
_COLOURS = ["#555555", "#0072b2", "#e69f00", "#009e73", "#d55e00", "#cc79a7", "#56b4e9"]
_MARKERS = "os^Dv"
_STYLE = {
    "text.parse_math": False,  # Users' text stays text…
    "svg.fonttype": "none",  # …in whatever script, with the viewer's fonts.
    "svg.hashsalt": "s2sbench",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.alpha": 0.25,
}


@contextmanager
def _canvas(
    out: io.BytesIO, kind: str = "svg", size: tuple[float, float] = (5.2, 3.6), grows: bool = False
) -> Iterator[Axes]:
    """Axes whose picture is written to `out` on leaving. If it `grows`, a legend can lie outside them."""
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        if kind == "svg":
            warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure(figsize=size)
        figure.subplots_adjust(left=0.13, right=0.97, bottom=0.15, top=0.96)
        yield figure.subplots()
        metadata = {"Date": None, "Creator": None} if kind == "svg" else None
        figure.savefig(out, format=kind, dpi=150, metadata=metadata, bbox_inches="tight" if grows else None)


def _styled(results: Results) -> Iterator[tuple[dict[str, Any], dict[str, Any]]]:
    for i, variant in enumerate(results["variants"]):
        # The space keeps a name that starts with "_" in the legend.
        label = " " + visible(variant["name"])
        colour, marker = _COLOURS[i % len(_COLOURS)], _MARKERS[i % len(_MARKERS)]  # 35 pairs, all unlike.
        yield variant, {"color": colour, "marker": marker, "label": label}


def _label(metric: str) -> tuple[str, int]:
    scale = Scale(metric) if metric == "loss" else METRICS[metric]
    return scale.heading, scale.factor


def _curves(metric: str, results: Results, axes: Axes) -> None:
    label, factor = _label(metric)
    for variant, style in _styled(results):
        curves = [seed["train"]["curve"] for seed in variant["seeds"]]
        epochs = [point["epoch"] for point in max(curves, key=len)]
        values = [
            [curve[i][metric] * factor for curve in curves if i < len(curve)] for i in range(len(epochs))
        ]
        axes.plot(epochs, [np.mean(v) for v in values], markersize=3, **style)
        axes.fill_between(
            epochs, [*map(min, values)], [*map(max, values)], color=style["color"], alpha=0.15, linewidth=0
        )
    axes.set(xlabel="epoch", ylabel=f"validation {label}")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))


def _rates(results: Results, axes: Axes) -> None:
    """The trials that differ only in their rate: the first ones, which are equally long."""
    label, factor = _label(results["metric"])
    for variant, style in _styled(results):
        trials = variant["tuning"]["trials"]
        alike = [t for t in trials if t.keys() == trials[0].keys() and t["epochs"] == trials[0]["epochs"]]
        scores = {t["learning_rate"]: t["score"] * factor for t in alike if t["score"] is not None}
        axes.plot(sorted(scores), [scores[rate] for rate in sorted(scores)], markersize=4, **style)
    rates = sorted({t["learning_rate"] for v in results.variants for t in v["tuning"]["trials"]})
    axes.set(xlabel="learning rate", ylabel=f"validation {label} of a trial", xscale="log")
    axes.set_xticks(rates[:: len(rates) // 8 + 1], [f"{rate:.3g}" for rate in rates[:: len(rates) // 8 + 1]])
    axes.minorticks_off()


def _against(cost: Callable[[dict[str, Any]], float], name: str, results: Results, axes: Axes) -> None:
    label, factor = _label(results["metric"])
    for variant, style in _styled(results):
        interval = variant["metrics"][results["metric"]]
        gaps = np.abs([[interval[end] - interval["mean"]] for end in ("low", "high")]) * factor
        axes.errorbar(cost(variant), interval["mean"] * factor, gaps, capsize=3, linestyle="", **style)
    axes.set(xlabel=name, ylabel=label, xlim=(0, 1.1 * max(map(cost, results["variants"]))))
    axes.xaxis.set_major_locator(MaxNLocator(5))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: compact(value) if value else "0"))


def _bins(parts: list[dict[str, float]]) -> list[tuple[float, float]]:
    return [(part["low"], part["high"]) for part in parts]


def _breakdown(key: str, name: str, results: Results, axes: Axes) -> None:
    label, factor = _label(results["metric"])
    for variant, style in _styled(results):
        if _bins(variant[key]) == _bins(results["variants"][0][key]):  # Other tokens make other bins.
            axes.plot([part["score"] * factor for part in variant[key]], markersize=4, **style)
    digits = 1 if results["variants"][0][key][-1]["high"] < 30 else 0
    ticks = [
        "–".join(dict.fromkeys(f"{round(part[end], digits):g}" for end in ("low", "high")))
        for part in results["variants"][0][key]
    ]
    axes.set_xticks(range(len(ticks)), ticks)
    axes.set(xlabel=name, ylabel=label)


def draw_plots(results: Results) -> dict[str, tuple[str, bytes]]:
    """Each plot's caption and SVG, by file name."""
    plots: dict[str, tuple[str, Callable[[Results, Axes], None]]] = {}
    for metric in () if results["runs"] else (results["metric"], "token_accuracy", "loss"):
        name = f"metric-{metric}" if metric in results["plugin_metrics"] else metric
        plots[name] = f"Validation {_label(metric)[0]} by epoch", partial(_curves, metric)
    if any(len({t["learning_rate"] for t in v["tuning"]["trials"]}) > 1 for v in results.variants):
        plots["rate"] = "Trials by learning rate: lines that cross rank by the rate", _rates
    flops = partial(_against, lambda v: v["flops"]["per_sentence"], "FLOPs per sentence")
    plots["flops"] = "Accuracy against FLOPs", flops
    if all(variant["decoding"] for variant in results.variants):
        speed = partial(
            _against, lambda v: v["decoding"]["sentences_per_second"]["mean"], "sentences per second"
        )
        plots["speed"] = "Accuracy against decoding speed", speed
    if not results["runs"]:
        rarity = partial(_breakdown, "by_rarity", "mean frequency rank of the reference's tokens")
        plots["length"] = "Accuracy by source length", partial(_breakdown, "by_length", "source tokens")
        plots["rarity"] = "Accuracy by word rarity", rarity
    drawn = {}
    for name, (caption, draw) in plots.items():
        with _canvas(out := io.BytesIO(), grows=is_long(results)) as axes:
            draw(results, axes)
            if is_long(results):
                axes.legend(fontsize="x-small", ncols=2, loc="upper center", bbox_to_anchor=(0.5, -0.2))
            else:
                axes.legend(fontsize="small")
        drawn[name] = caption, out.getvalue()
    return drawn


def draw_projection(vectors: Any, labels: Sequence[str], kind: str) -> bytes:
    """Sentence vectors on their first two principal components."""
    centred = vectors - vectors.mean(0)
    u, singular, _ = np.linalg.svd(centred, full_matrices=False)
    points, shares = (u * singular)[:, :2], singular**2 / max((singular**2).sum(), 1e-30)
    with _canvas(out := io.BytesIO(), kind, (8, 6)) as axes:
        axes.scatter(points[:, 0], points[:, 1], color=_COLOURS[1])
        for point, label in zip(points, labels, strict=True):
            axes.annotate(visible(label), point, xytext=(0, 6), textcoords="offset points", ha="center")
        axes.margins(0.2, 0.1)
        axes.set(xlabel=f"component 1 ({shares[0]:.0%} of variance)", ylabel=f"component 2 ({shares[1]:.0%})")
    return out.getvalue()

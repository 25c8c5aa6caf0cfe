"""Plots as SVG. Each has the rows that were measured for it. One that says nothing is left out."""

import io
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter

from s2sbench.report.canvas import COLOURS, canvas, look
from s2sbench.report.wording import compact, visible
from s2sbench.store.metrics import METRICS, Scale
from s2sbench.store.records import Bucket, Interval
from s2sbench.store.results import Results

#: Of all plots but the curve of a plugin's metric.
NAMES = *METRICS, "loss", "rate", "flops", "speed", "length", "rarity"
_RARE_RANK = 100  # No digit, letter or phone is as rare as this.
_WIDE_RANGE = 30  # Losses that fall by more than this factor get a logarithmic axis.
_SHIFT, _SPREAD = 0.06, 0.7  # In buckets: of each row and of all, so that bars do not hide each other.


class _Row(NamedTuple):
    record: dict[str, Any]
    style: dict[str, Any]


class _Plan(NamedTuple):
    caption: str
    rows: list[_Row]
    panels: Sequence[Callable[[list[_Row], Axes], None]]


class Plot(NamedTuple):
    caption: str
    svg: bytes
    wide: bool


def _curves_of(row: _Row) -> list[list[dict[str, float]]]:
    return [seed["train"]["curve"] for seed in row.record["seeds"] if "train" in seed]


def _curve_values(rows: list[_Row], key: str) -> set[float]:
    return {point[key] for row in rows for curve in _curves_of(row) for point in curve}


def _curves(key: str, label: str, factor: int, rows: list[_Row], axes: Axes) -> None:
    for row in rows:
        curves = _curves_of(row)
        epochs = [point["epoch"] for point in max(curves, key=len)]
        values = [[curve[i][key] * factor for curve in curves if i < len(curve)] for i in range(len(epochs))]
        means = [sum(v) / len(v) for v in values]
        axes.plot(epochs, means, markersize=3, markevery=len(epochs) // 25 + 1, linewidth=1.2, **row.style)
        axes.fill_between(
            epochs,
            [*map(min, values)],
            [*map(max, values)],
            color=row.style["color"],
            alpha=0.15,
            linewidth=0,
        )
    axes.set(xlabel="epoch", ylabel=label)
    axes.set_xlim(left=0)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))


def _loss(key: str, label: str, rows: list[_Row], axes: Axes) -> None:
    _curves(key, label, 1, rows, axes)
    losses = _curve_values(rows, "loss") | _curve_values(rows, "train_loss")
    if 0 < min(losses) < max(losses) / _WIDE_RANGE:
        axes.set_yscale("log")
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 3) if max(losses) < 1e4 * min(losses) else (1,)))
        axes.yaxis.set_major_formatter("{x:g}")
        axes.yaxis.set_minor_formatter(NullFormatter())


def _trials(row: _Row) -> list[dict[str, Any]]:
    return row.record["tuning"]["trials"]


def _rates(scale: Scale, rows: list[_Row], axes: Axes) -> None:
    """The trials that differ only in their rate: the first ones, which are equally long."""
    for row in rows:
        trials = _trials(row)
        alike = [t for t in trials if t.keys() == trials[0].keys() and t["epochs"] == trials[0]["epochs"]]
        scores = {t["learning_rate"]: t["score"] * scale.factor for t in alike if t["score"] is not None}
        axes.plot(sorted(scores), [scores[rate] for rate in sorted(scores)], markersize=4, **row.style)
    rates = sorted({trial["learning_rate"] for row in rows for trial in _trials(row)})
    axes.set(xlabel="learning rate", ylabel=f"validation {scale.heading} of a trial", xscale="log")
    axes.set_xticks(rates[:: len(rates) // 8 + 1], [f"{rate:.3g}" for rate in rates[:: len(rates) // 8 + 1]])
    axes.minorticks_off()


def _bars(places: Sequence[float], intervals: Sequence[Interval], factor: int, row: _Row, axes: Axes) -> None:
    low, high = ([each[end] * factor for each in intervals] for end in ("low", "high"))
    axes.vlines(places, low, high, color=row.style["color"], linewidth=1.2)


def _against(cost: Callable[[_Row], float], name: str, metric: str, rows: list[_Row], axes: Axes) -> None:
    scale = METRICS[metric]
    for row in rows:
        interval = row.record["metrics"][metric]
        axes.plot(cost(row), interval["mean"] * scale.factor, **row.style)
        _bars([cost(row)], [interval], scale.factor, row, axes)
    axes.set(xlabel=name, ylabel=scale.heading, xlim=(0, 1.1 * max(map(cost, rows))))
    axes.xaxis.set_major_locator(MaxNLocator(5))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: compact(value) if value else "0"))


def _flops(row: _Row) -> float:
    return row.record["flops"]["per_sentence"] if row.record["flops"] else 0


def _speed(row: _Row) -> float:
    return row.record["decoding"]["sentences_per_second"]["mean"] if row.record["decoding"] else 0


def _bucket_label(bucket: Bucket, digits: int) -> str:
    ends = dict.fromkeys(f"{round(end, digits):g}" for end in (bucket["low"], bucket["high"]))
    return f"{'–'.join(ends)}\nn = {bucket['sentences']:,}"


def _buckets(key: str, name: str, scale: Scale, rows: list[_Row], axes: Axes) -> None:
    for i, row in enumerate(rows):
        buckets = row.record[key]
        places = np.arange(len(buckets)) + (i - (len(rows) - 1) / 2) * min(_SHIFT, _SPREAD / len(rows))
        axes.plot(
            places, [b["score"] * scale.factor for b in buckets], markersize=4, linewidth=0.6, **row.style
        )
        known = {place: b["interval"] for place, b in zip(places, buckets, strict=True) if "interval" in b}
        _bars([*known], [*known.values()], scale.factor, row, axes)
    first = rows[0].record[key]
    axes.set_xticks(range(len(first)), [_bucket_label(b, int(first[-1]["high"] < 30)) for b in first])
    axes.set(xlabel=name, ylabel=scale.heading, xlim=(-0.5, len(first) - 0.5))
    axes.grid(visible=False, axis="x")


def _training_plans(results: Results, rows: list[_Row]) -> Iterator[tuple[str, _Plan]]:
    trained = [row for row in rows if _curves_of(row)]
    if trained:
        panels = [
            partial(_loss, "train_loss", "training loss"),
            partial(_loss, "loss", "validation loss"),
        ]
        caption = "Training loss, with its dropout and label smoothing, beside validation loss"
        yield "loss", _Plan(caption, trained, panels)
    for metric in dict.fromkeys([results["metric"], "token_accuracy"]):
        judged = [row for row in trained if metric in _curves_of(row)[0][0]]  # Runs differ in their metrics.
        if len(_curve_values(judged, metric)) > 1:
            scale = METRICS[metric]
            draw = partial(_curves, metric, f"validation {scale.heading}", scale.factor)
            name = f"metric-{metric}" if metric in results["plugin_metrics"] else metric
            yield name, _Plan(f"Validation {scale.heading} by epoch", judged, [draw])
    judged = [row for row in trained if row.record.get("origin", results)["metric"] == results["metric"]]
    tuned = [row for row in judged if len({trial["learning_rate"] for trial in _trials(row)}) > 1]
    if len({trial["score"] for row in tuned for trial in _trials(row)}) > 1:
        caption = "Trials by learning rate: lines that cross rank by the rate"
        yield "rate", _Plan(caption, tuned, [partial(_rates, METRICS[results["metric"]])])


def _cost_plans(results: Results, rows: list[_Row]) -> Iterator[tuple[str, _Plan]]:
    for name, caption, cost, unit in (
        ("flops", "Accuracy against FLOPs", _flops, "FLOPs per sentence"),
        ("speed", "Accuracy against decoding speed", _speed, "sentences per second"),
    ):
        if len(measured := [row for row in rows if cost(row)]) > 1:
            yield name, _Plan(caption, measured, [partial(_against, cost, unit, results["metric"])])


def _bucket_plans(results: Results, rows: list[_Row]) -> Iterator[tuple[str, _Plan]]:
    for name, subject, unit, least in (
        ("length", "source length", "source tokens", 0),
        ("rarity", "word rarity", "mean frequency rank of the reference's tokens", _RARE_RANK),
    ):
        key = f"by_{name}"
        measured = [row for row in rows if row.record[key]]
        edges = [[(bucket["low"], bucket["high"]) for bucket in row.record[key]] for row in measured]
        alike = [row for row, own in zip(measured, edges, strict=True) if own == edges[0]]
        scores = {bucket["score"] for row in alike for bucket in row.record[key]}
        if len(scores) > 1 and len(edges[0]) > 1 and edges[0][-1][1] >= least:
            caption = f"Accuracy by {subject}" + ", of the rows with the same tokens" * (alike != measured)
            if not any("interval" in bucket for row in alike for bucket in row.record[key]):
                caption += " (`s2sbench evaluate` adds intervals)"
            yield name, _Plan(caption, alike, [partial(_buckets, key, unit, METRICS[results["metric"]])])


def draw_plots(results: Results) -> dict[str, Plot]:
    """By file name."""
    rows = [_Row(record, look(i)) for i, record in enumerate(results["variants"])]
    drawn = {}
    for plans in (_training_plans, _cost_plans, _bucket_plans):
        for name, plan in plans(results, rows):
            legend = [(row.record["name"], row.style) for row in plan.rows]
            with canvas(out := io.BytesIO(), legend, len(plan.panels)) as figure:
                for draw, axes in zip(plan.panels, figure.axes, strict=True):
                    draw(plan.rows, axes)
                    axes.set_ylabel(visible(axes.get_ylabel()))
            drawn[name] = Plot(plan.caption, out.getvalue(), len(plan.panels) > 1)
    return drawn


def draw_projection(vectors: Any, labels: Sequence[str], kind: str) -> bytes:
    """Sentence vectors on their first two principal components."""
    centred = vectors - vectors.mean(0)
    u, singular, _ = np.linalg.svd(centred, full_matrices=False)
    points, shares = (u * singular)[:, :2], singular**2 / max((singular**2).sum(), 1e-30)
    with canvas(out := io.BytesIO(), kind=kind, size=(8, 6)) as figure:
        (axes,) = figure.axes
        axes.scatter(points[:, 0], points[:, 1], color=COLOURS[1])
        for point, label in zip(points, labels, strict=True):
            axes.annotate(visible(label), point, xytext=(0, 6), textcoords="offset points", ha="center")
        axes.margins(0.2, 0.1)
        axes.set(xlabel=f"component 1 ({shares[0]:.0%} of variance)", ylabel=f"component 2 ({shares[1]:.0%})")
    return out.getvalue()

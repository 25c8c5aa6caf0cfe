"""The table for a paper: which figures it has, and how they are marked. LaTeX and Markdown only spell it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from s2sbench.errors import UsageError, unknown
from s2sbench.report.caption import GAIN, LOSS, caption
from s2sbench.report.rows import (
    comparable,
    entries,
    fewest_metrics,
    is_measured,
    shown_metrics,
    with_interval,
)
from s2sbench.report.wording import compact, ensemble_name, figure
from s2sbench.store.metrics import METRICS
from s2sbench.store.results import Results
from s2sbench.values import split_list

Entry = dict[str, Any]
_MARKS = {"gain": GAIN, "loss": LOSS}
_COSTS: dict[str, tuple[str, Callable[[Entry], float | None]]] = {
    "parameters": ("params", lambda e: e["parameters"]),
    "flops": ("FLOPs/sent.", lambda e: e["flops"] and e["flops"]["per_sentence"]),
    "train_speed": ("train tokens/s", lambda e: (e.get("train_tokens_per_second") or {}).get("mean")),
    "speed": ("decode sent./s", lambda e: e["decoding"] and e["decoding"]["sentences_per_second"]["mean"]),
}
_MOST_WITH_INTERVALS = 3  # Data sets. Beyond that, only their average has room for one.


@dataclass(frozen=True)
class Choices:
    """What the user asks of the table. Lists may be texts with commas."""

    columns: Sequence[str] = ()
    rows: Sequence[str] = ()
    labels: Mapping[str, str] = field(default_factory=dict)  # By the name of a row or a column.
    intervals: bool = True
    caption: bool = True


@dataclass(frozen=True)
class Cell:
    figure: str = "–"
    interval: str = ""
    mark: str = ""
    best: bool = False


@dataclass(frozen=True)
class Column:
    heading: str
    cells: list[Cell]
    metric: str = ""


@dataclass(frozen=True)
class PaperTable:
    corner: str
    labels: list[str]
    columns: list[Column]
    caption: str


def _as_list(names: Sequence[str]) -> list[str]:
    return list(dict.fromkeys(split_list(names) if isinstance(names, str) else names))


def _metric_cells(run: Results, metric: str, names: Sequence[str], intervals: bool) -> list[Cell]:
    """All that show the best figure are bold. Only the main metric has been tested."""
    by_name = {entry["name"]: entry for entry in entries(run)}
    scored = [by_name[name] for name in names if metric in by_name[name]["metrics"]]
    means = [entry["metrics"][metric]["mean"] for entry in scored]
    best = None
    if len(scored) > 1 and all(comparable(metric, entry, scored[0]) for entry in scored):
        best = figure(metric, max(means, key=lambda mean: METRICS[metric].sign * mean))
    tested = run.against_baseline() if metric == run["metric"] else {}
    marks = {name: _MARKS.get(comparison["verdict"], "") for name, comparison in tested.items()}

    def cell(name: str) -> Cell:
        if (interval := by_name[name]["metrics"].get(metric)) is None:
            return Cell()
        mean, spread = with_interval(metric, interval).split()
        return Cell(mean, spread * intervals, marks.get(name, ""), mean == best)

    return list(map(cell, names))


def _short_names(names: Sequence[str]) -> list[str]:
    """Without what all begin with: `g2p-low-ady` becomes `ady`."""
    ends = [i + 1 for i, character in enumerate(min(names, default="")) if character == "-"]
    start = max((end for end in ends if len({name[:end] for name in names}) == 1), default=0)
    return [name[start:] or name for name in names]


def _columns(
    results: Results, runs: dict[str, Results], rows: list[Entry], choices: Choices
) -> dict[str, Column]:
    """All that there can be."""
    names, main, found = [row["name"] for row in rows], results["metric"], {}
    for metric in results.metrics.values():
        if is_measured(results, metric):
            cells = _metric_cells(results, metric, names, choices.intervals)
            heading = METRICS[metric].heading
            found[str(metric)] = Column(f"average {heading}" if runs else heading, cells, metric)
    for name, (heading, read) in _COSTS.items():
        found[name] = Column(heading, [Cell(compact(v)) if (v := read(row)) else Cell() for row in rows])
    if (metric := results["beam_metric"]) and len(set(results["settings"]["beam"])) > 1:
        for beam in sorted(set(results["settings"]["beam"])):
            cells = [Cell(figure(metric, row["by_beam"][str(beam)])) for row in rows]
            found[f"beam={beam}"] = Column(f"beam {beam}", cells, metric)
    if runs:
        found["average"] = Column("average", found[main].cells, main)
    intervals = choices.intervals and len(runs) <= _MOST_WITH_INTERVALS
    for (name, run), heading in zip(runs.items(), _short_names(list(runs)), strict=True):
        key = f"data={name}" if name in found else name
        found[key] = Column(heading, _metric_cells(run, main, names, intervals), main)
    return found


def _usual_columns(results: Results, columns: Mapping[str, Column]) -> list[str]:
    if results["runs"]:
        return [*list(columns)[-len(results["runs"]) :], "average"]
    metrics = shown_metrics(results)
    of_text = [metric for metric in metrics[fewest_metrics(results) :] if metric in ("bleu", "chrf")]
    names = metrics[: fewest_metrics(results)] + of_text * (results["metric"] in ("bleu", "chrf"))
    names += [name for name in columns if name.startswith("beam=")] + ["parameters", "flops", "speed"]
    return [name for name in names if name in columns and set(columns[name].cells) != {Cell()}]


def paper_table(results: Results, choices: Choices) -> PaperTable:
    every, runs = {entry["name"]: entry for entry in entries(results)}, results.runs()
    if not every:
        raise UsageError(f"{results.folder} has no row that finished.")
    names = _as_list(choices.rows) or list(every)
    if strangers := [name for name in names if name not in every]:
        raise unknown("row", strangers[0], every)
    columns = _columns(results, runs, [every[name] for name in names], choices)
    chosen = _as_list(choices.columns) or _usual_columns(results, columns)
    if strangers := [name for name in chosen if name not in columns]:
        raise unknown("column", strangers[0], columns)
    data = results["data"]["name"]
    if strangers := [name for name in choices.labels if name not in (*every, *columns, "variant", data)]:
        raise unknown("row or column to label", strangers[0], [*every, *columns])

    def label(name: str, usual: str) -> str:
        return choices.labels.get(name, usual)

    shown = [Column(label(n, columns[n].heading), columns[n].cells, columns[n].metric) for n in chosen]
    # An ensemble's row is described by its variant's.
    variants = [v["name"] for v in results.variants if {v["name"], ensemble_name(v)} & {*names}]
    text = caption(
        results,
        list(runs.values()) or [results],
        {name: label(name, name) for name in variants},
        label(results["baseline"], results["baseline"]),
        label(data, data),
        [metric for metric in dict.fromkeys(column.metric for column in shown) if metric],
        any(cell.interval for column in shown for cell in column.cells),
    )
    return PaperTable(
        label("variant", "variant"), [label(n, n) for n in names], shown, text * choices.caption
    )

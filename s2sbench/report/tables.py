"""Results as Markdown, CSV, LaTeX or JSON."""

import csv
import io
import re
from collections.abc import Callable
from typing import Any

from s2sbench.errors import unknown
from s2sbench.report import wording
from s2sbench.report.cautions import cautions
from s2sbench.report.latex import escape, latex_table
from s2sbench.report.paper import Cell, Choices, paper_table
from s2sbench.report.rows import entries, is_measured, own_settings
from s2sbench.store import files
from s2sbench.store.metrics import PHONE_ERROR
from s2sbench.store.results import Results

_USUAL = Choices()
_BOUNDS = {"": "mean", "_low": "low", "_high": "high"}


def _escape_markdown(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&#~$])", r"\\\1", wording.visible(text).replace("\n", " "))


def _markdown_cell(cell: Cell) -> str:
    figure = f"**{cell.figure}**" if cell.best else cell.figure
    return f"{figure} {cell.interval}".rstrip() + _escape_markdown(f" {cell.mark}".rstrip())


def markdown(results: Results, choices: Choices = _USUAL) -> str:
    """After the caption come the verdicts and the cautions, as a list."""
    lines, notes = [], own_settings(results) + cautions(results)
    if results.variants:
        table = paper_table(results, choices)
        columns = [[_escape_markdown(table.corner), ":--", *map(_escape_markdown, table.labels)]]
        columns += [
            [_escape_markdown(c.heading), "--:", *map(_markdown_cell, c.cells)] for c in table.columns
        ]
        lines += [f"| {' | '.join(row)} |" for row in zip(*columns, strict=True)]
        lines += ["", _escape_markdown(table.caption), ""] * choices.caption
    if choices.caption:
        sentences = [wording.verdict(results, comparison) for comparison in results.comparisons]
        lines += [f"- {_escape_markdown(sentence)}" for sentence in sentences + notes]
    return "\n".join(lines).rstrip("\n") + "\n"


def latex(results: Results, choices: Choices = _USUAL) -> str:
    """The cautions follow as comments, for the author."""
    notes = [escape(text) for text in own_settings(results) + cautions(results)]
    table = latex_table(paper_table(results, choices)) if results.variants else ""
    return table + "".join(f"% {note}\n" for note in notes)


def figures(results: Results) -> tuple[list[str], list[dict[str, Any]]]:
    """The columns, and each row's figures: unrounded, in the units of results.json."""
    rates = ["train_tokens_per_second", "decode_sentences_per_second"]
    metrics = [name for name in results.metrics if name != PHONE_ERROR or is_measured(results, name)]
    names, rows = [*metrics, *rates], []
    for entry in entries(results):
        speeds = entry.get(rates[0]), (entry["decoding"] or {}).get("sentences_per_second")
        intervals = entry["metrics"] | dict(zip(rates, speeds, strict=True))
        row = {"variant": entry["name"], "parameters": entry["parameters"]}
        row["flops_per_sentence"] = entry["flops"] and entry["flops"]["per_sentence"]
        row |= {n + end: intervals[n][key] for n in names if intervals.get(n) for end, key in _BOUNDS.items()}
        rows.append(row)
    return ["variant", "parameters", "flops_per_sentence", *(n + end for n in names for end in _BOUNDS)], rows


def _inert(text: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return re.sub(r"^(?=\s*[=+\-@])", "'", wording.visible(text))


def comma_separated(results: Results) -> str:
    out, (columns, rows) = io.StringIO(), figures(results)
    writer = csv.writer(out, lineterminator="\n")
    writer.writerow(map(_inert, columns))
    writer.writerows([_inert(row["variant"]), *(row.get(name, "") for name in columns[1:])] for row in rows)
    return out.getvalue()


FOR_PAPERS = {"latex": latex, "markdown": markdown}
EXPORTERS: dict[str, Callable[[Results], str]] = {
    "markdown": markdown,
    "csv": comma_separated,
    "latex": latex,
    "json": files.to_json,
}


def exporter(kind: str) -> Callable[[Results], str]:
    if kind not in EXPORTERS:
        raise unknown("format", kind, EXPORTERS)
    return EXPORTERS[kind]

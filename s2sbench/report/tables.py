"""Results as Markdown, CSV, LaTeX or JSON."""

import csv
import io
import re
from collections.abc import Callable
from typing import Any

from s2sbench.report import wording
from s2sbench.report.cautions import cautions
from s2sbench.report.rows import Grid, beam_grid, entries, main_grid, own_settings
from s2sbench.store import files
from s2sbench.store.results import Results

_LATEX = {c: f"\\{c}" for c in "&%$#_{}"} | {"[": "{[}", "]": "{]}", "×": r"$\times$", "±": r"$\pm$"}
_LATEX |= {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
_LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "\n": " "}
_BOUNDS = {"": "mean", "_low": "low", "_high": "high"}


def _cells(grid: Grid, escape: Callable[[str], str]) -> list[list[str]]:
    rows = [[first + "".join(f" ({line})" for line in rest) for first, *rest in row] for row in grid.rows]
    return [[escape(wording.visible(cell)) for cell in row] for row in [grid.header, *rows]]


def _grids(results: Results) -> list[Grid]:
    return [grid for grid in (main_grid(results), beam_grid(results)) if grid]


def _escape_markdown(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&#~$])", r"\\\1", wording.visible(text).replace("\n", " "))


def markdown(results: Results) -> str:
    lines = []
    for run in (*results.runs().values(), results):
        lines += [f"**{_escape_markdown(wording.title(run))}**", ""]
        for grid in _grids(run):
            header, *rows = _cells(grid, _escape_markdown)
            alignment = [":--", *["--:"] * (len(header) - 1)]
            lines += [*(f"| {' | '.join(row)} |" for row in [header, alignment, *rows]), ""]
    sentences = [wording.verdict(results, comparison) for comparison in results["comparisons"]]
    lines += [f"- {_escape_markdown(s)}" for s in sentences + own_settings(results) + cautions(results)]
    return "\n".join(lines) + "\n"


def latex(results: Results) -> str:
    lines = []
    for grid in _grids(results):
        header, *rows = (
            " & ".join(row) + r" \\"
            for row in _cells(grid, lambda text: text.translate(str.maketrans(_LATEX)))
        )
        columns = "l" + "r" * (len(grid.header) - 1)
        lines += [
            rf"\begin{{tabular}}{{{columns}}}",
            r"\hline",
            header,
            r"\hline",
            *rows,
            r"\hline",
            r"\end{tabular}",
        ]
    return "\n".join(lines) + "\n"


def figures(results: Results) -> tuple[list[str], list[dict[str, Any]]]:
    """The columns, and each row's figures: unrounded, in the units of results.json."""
    rates = ["train_tokens_per_second", "decode_sentences_per_second"]
    names, rows = [*results.metrics, *rates], []
    for entry in entries(results):
        speeds = entry.get(rates[0]), (entry["decoding"] or {}).get("sentences_per_second")
        intervals = entry["metrics"] | dict(zip(rates, speeds, strict=True))
        row = {"variant": entry["name"], "parameters": entry["parameters"]}
        row["flops_per_sentence"] = entry["flops"]["per_sentence"]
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


EXPORTERS: dict[str, Callable[[Results], str]] = {
    "markdown": markdown,
    "csv": comma_separated,
    "latex": latex,
    "json": files.to_json,
}

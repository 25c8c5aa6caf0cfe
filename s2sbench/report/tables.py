"""Results as Markdown, CSV, LaTeX or JSON."""

import csv
import io
import re
from collections.abc import Callable

from s2sbench.report import wording
from s2sbench.report.cautions import cautions
from s2sbench.report.rows import Grid, beam_grid, entries, main_grid
from s2sbench.store import files
from s2sbench.store.metrics import METRICS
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
    lines += [f"- {_escape_markdown(s)}" for s in sentences + cautions(results)]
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


def comma_separated(results: Results) -> str:
    """Unrounded, in the units of results.json."""
    rates = ["train_tokens_per_second", "decode_sentences_per_second"]
    out = io.StringIO()
    writer = csv.writer(out, lineterminator="\n")
    columns = [name + end for name in [*METRICS, *rates] for end in _BOUNDS]
    writer.writerow(["variant", "parameters", "flops_per_sentence", *columns])
    for entry in entries(results):
        # A spreadsheet would run a cell that starts like a formula.
        name = re.sub(r"^(?=\s*[=+\-@])", "'", wording.visible(entry["name"]))
        intervals = [entry["metrics"][metric] for metric in METRICS]
        intervals += [entry.get(rates[0]) or {}, (entry["decoding"] or {}).get("sentences_per_second", {})]
        figures = [interval.get(key, "") for interval in intervals for key in _BOUNDS.values()]
        writer.writerow([name, entry["parameters"], entry["flops"]["per_sentence"], *figures])
    return out.getvalue()


EXPORTERS: dict[str, Callable[[Results], str]] = {
    "markdown": markdown,
    "csv": comma_separated,
    "latex": latex,
    "json": files.to_json,
}

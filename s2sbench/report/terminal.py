"""Results in a terminal of 80 columns."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from s2sbench.report import wording
from s2sbench.report.cautions import cautions
from s2sbench.report.layout import Table, wrapped
from s2sbench.report.rows import Grid, beam_grid, fewest_metrics, footnote, is_long, long_grid, main_grid
from s2sbench.store.results import Results

_STYLES = {"gain": "green", "loss": "red"}


def make_console(stderr: bool = False, quiet: bool = False) -> Console:
    return Console(stderr=stderr, quiet=quiet, markup=False, emoji=False, highlight=False)


def plain(text: object, style: str = "") -> Text:
    """Users' text stays text: no markup, and no control characters."""
    return Text(wording.visible(str(text)), style)


def table(header: Sequence[str], rows: Iterable[Sequence[object]], text_columns: int = 1) -> Table:
    """The columns after the first `text_columns` hold figures."""
    cells = [[cell if isinstance(cell, Text) else plain(cell) for cell in row] for row in rows]
    return Table(list(map(plain, header)), cells, text_columns)


def _say(console: Console, text: str, style: str = "") -> None:
    console.print(Text("\n").join(wrapped(plain(text, style), console, console.width)))


def _column_widths(grid: Grid) -> list[int]:
    return [
        max(map(cell_len, [*heading.split(), *(line for row in grid.rows for line in row[i])]))
        for i, heading in enumerate(grid.header)
    ]


def grid_table(grid: Grid) -> Table:
    def cell(lines: list[str]) -> Text:
        return Text("\n").join(plain(line, "dim" if i else "") for i, line in enumerate(lines))

    return Table(list(map(plain, grid.header)), [list(map(cell, row)) for row in grid.rows], tight=True)


def _fitting_grid(results: Results, width: int) -> Grid:
    """With as many metrics as leave room for the names."""
    fewest = fewest_metrics(results)
    for count in () if is_long(results) else range(max(4, fewest), fewest - 1, -1):
        widths = _column_widths(grid := main_grid(results, count))
        if sum(widths) + 2 * (len(widths) - 1) <= width:
            return grid
    return long_grid(results) if is_long(results) else grid


def _show_table(results: Results, console: Console) -> None:
    _say(console, wording.title(results), "bold")
    if results.variants:
        console.print(grid_table(_fitting_grid(results, console.width)))


def _show_samples(results: Results, console: Console) -> None:
    samples = results["samples"][1::4] or results["samples"]
    rows = [["reference", *(sample["references"][0] for sample in samples)]]
    rows += [[name, *(sample["outputs"][name] for sample in samples)] for name in samples[0]["outputs"]]
    console.print("", table(["source", *(sample["source"] for sample in samples)], rows, len(samples) + 1))


def _has_page(results: Results) -> bool:
    """A comparison has one only if it was given a folder."""
    return "compared" not in results or (results.folder / "report.html").exists()


def _show_folder(results: Results, console: Console) -> None:
    models = [] if "compared" in results or results["runs"] else results.variants
    if _has_page(results) or "compared" not in results:
        inside = any(not variant["seeds"][0]["model"].startswith("..") for variant in models)
        text = f"{'Models, ' * inside}results.json and report.html are in {results.folder}"
        console.print("", plain(text), sep="\n", soft_wrap=True)
    for variant in models:
        if "~" in (directory := Path(variant["seeds"][0]["model"]).parent.name):
            console.print(
                plain(f"{variant['name']} is in {directory}, beside its earlier models"), soft_wrap=True
            )


def show_results(results: Results, console: Console) -> None:
    for run in results.runs().values():
        _show_table(run, console)
        console.print()
    _show_table(results, console)
    comparisons = results.comparisons
    if is_long(results):
        comparisons = [
            c for c in comparisons if c["against"] != results["baseline"] and wording.tone(c) in _STYLES
        ]
        page = "report.html has" if _has_page(results) else "--out writes a page with"
        _say(console, f"* is a clear difference from the baseline; {page} every figure and verdict.", "dim")
    if results.variants:
        _say(console, footnote(results), "dim")
        if grid := beam_grid(results):
            console.print("", grid_table(grid))
    console.print()
    for comparison in comparisons:
        _say(console, wording.verdict(results, comparison), _STYLES.get(wording.tone(comparison), ""))
    for caution in cautions(results):
        _say(console, caution, "yellow")
    if results.variants and results["samples"] and not is_long(results):
        _show_samples(results, console)
    _show_folder(results, console)

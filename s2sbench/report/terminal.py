"""Results in a terminal of 80 columns."""

from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from s2sbench.report import wording
from s2sbench.report.rows import Grid, beam_grid, main_grid
from s2sbench.store.results import Results

_STYLES = {"gain": "green", "loss": "red"}


def make_console(stderr: bool = False, quiet: bool = False) -> Console:
    return Console(stderr=stderr, quiet=quiet, markup=False, emoji=False, highlight=False)


def plain(text: object, style: str = "") -> Text:
    """Users' text stays text: no markup, and no control characters."""
    return Text(wording.visible(str(text)), style)


def table(header: Sequence[str], rows: Iterable[Sequence[object]], text_columns: int = 1) -> Table:
    """The columns after the first `text_columns` hold figures."""
    result = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for i, name in enumerate(header):
        result.add_column(plain(name), justify="left" if i < text_columns else "right", overflow="fold")
    for row in rows:
        result.add_row(*(cell if isinstance(cell, Text) else plain(cell) for cell in row))
    return result


def grid_table(grid: Grid) -> Table:
    def cell(lines: list[str]) -> Text:
        return Text("\n").join(plain(line, "dim" if i else "") for i, line in enumerate(lines))

    result = table(grid.header, ([cell(lines) for lines in row] for row in grid.rows))
    # Headers wrap, and long names fold, so that figures never do.
    for i, column in enumerate(result.columns[1:], 1):
        pieces = [*grid.header[i].split(), *(line for row in grid.rows for line in row[i])]
        column.width = max(map(len, pieces))
    return result


def show_results(results: Results, console: Console) -> None:
    console.print(plain(wording.title(results), "bold"))
    if results["variants"]:
        console.print(grid_table(main_grid(results, 2 if console.width < 110 else 4)))
        console.print(plain(wording.method(results), "dim"))
        if grid := beam_grid(results):
            console.print("", grid_table(grid))
    console.print()
    for comparison in results["comparisons"]:
        console.print(plain(wording.verdict(results, comparison), _STYLES.get(comparison["verdict"], "")))
    for caution in wording.cautions(results):
        console.print(plain(caution, "yellow"))
    if results["variants"]:
        samples = results["samples"][1::4] or results["samples"]
        rows = [["reference", *(sample["references"][0] for sample in samples)]]
        rows += [[name, *(sample["outputs"][name] for sample in samples)] for name in samples[0]["outputs"]]
        console.print(
            "", table(["source", *(sample["source"] for sample in samples)], rows, len(samples) + 1)
        )
    console.print(
        "", plain(f"Models, results.json and report.html are in {results.folder}"), sep="\n", soft_wrap=True
    )

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from s2sbench.cli.common import write_lines
from s2sbench.errors import UsageError

if TYPE_CHECKING:
    from s2sbench.store.results import Results

_PAPER = "The table of --format latex and markdown"


def _labels(texts: list[str], results: "Results") -> dict[str, str]:
    """A name may hold an equals sign, as `cell=gru` does, and so may its label: the longest name holds."""
    from s2sbench.report.rows import entries

    names = [*(entry["name"] for entry in entries(results)), *results.metrics, *results["runs"]]
    names += [f"beam={beam}" for beam in results["settings"]["beam"]]
    found = {}
    for text in texts:
        if "=" not in text:
            raise UsageError(f"cannot read --label {text}. Write NAME=TEXT.")
        name = max((n for n in names if text.startswith(f"{n}=")), key=len, default=text.partition("=")[0])
        found[name] = text[len(name) + 1 :]
    return found


def _show(results: "Results") -> None:
    from s2sbench.report.html import write_report
    from s2sbench.report.terminal import make_console, show_results
    from s2sbench.store.runs import is_read_only, locked

    try:
        with locked(results.folder):
            write_report(results)
    except OSError as error:
        if not is_read_only(error):
            raise
        print(f"report.html was not redrawn: {error.strerror}", file=sys.stderr)
    show_results(results, make_console())


def command(
    run: Annotated[Path, typer.Argument(help="The folder of a run, or of a comparison.")],
    kind: Annotated[
        str | None, typer.Option("--format", help="Write markdown, csv, latex or json instead.")
    ] = None,
    columns: Annotated[
        str,
        typer.Option(
            metavar="A,B",
            help="Metrics, parameters, flops, speed or train_speed; of a suite, also data sets and average.",
            rich_help_panel=_PAPER,
        ),
    ] = "",
    rows: Annotated[
        str, typer.Option(metavar="A,B", help="Only these, in this order.", rich_help_panel=_PAPER)
    ] = "",
    label: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=TEXT", help="What a row or a column is called.", rich_help_panel=_PAPER),
    ] = None,
    intervals: Annotated[bool, typer.Option(help="Show 95% intervals.", rich_help_panel=_PAPER)] = True,
    caption: Annotated[bool, typer.Option(help="Without it, just the table.", rich_help_panel=_PAPER)] = True,
) -> None:
    """Show a run's results and redraw its report.html, or export its table."""
    from s2sbench.report.paper import Choices
    from s2sbench.report.tables import FOR_PAPERS, exporter
    from s2sbench.store.results import Results

    results = Results.read(run)
    choices = Choices(columns or (), rows or (), _labels(label or [], results), intervals, caption)
    if kind in FOR_PAPERS:
        write_lines([FOR_PAPERS[kind](results, choices).rstrip("\n")])
    elif choices != Choices():
        raise UsageError("--columns, --rows, --label and the like need --format latex or markdown.")
    elif kind is not None:
        write_lines([exporter(kind)(results).rstrip("\n")])
    else:
        _show(results)

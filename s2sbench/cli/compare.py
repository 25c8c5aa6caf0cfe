import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from s2sbench.cli.common import with_settings, write_lines
from s2sbench.errors import UsageError
from s2sbench.settings import COMPARISON_SETTINGS

if TYPE_CHECKING:
    from s2sbench.report.rows import Grid
    from s2sbench.store.results import Results


def _show_changes(old: "Results", new: "Results", grid: "Grid", breaches: list[str]) -> None:
    from s2sbench.report.compare import differences
    from s2sbench.report.terminal import grid_table, make_console, plain

    found = differences(old, new)
    notes = [plain(f"The runs differ in: {'; '.join(found)}", "yellow")] if found else []
    make_console().print(grid_table(grid), *notes, *(plain(breach, "red") for breach in breaches), sep="\n")


def _show_table(runs: list["Results"], kind: str | None, asked: dict[str, Any]) -> None:
    from s2sbench.experiment.comparison import compare
    from s2sbench.report.tables import exporter
    from s2sbench.report.terminal import make_console, show_results

    if kind is None:
        show_results(compare(*runs, **asked), make_console())
    else:
        export = exporter(kind)
        write_lines([export(compare(*runs, **asked)).rstrip("\n")])


@with_settings(
    COMPARISON_SETTINGS,
    several=True,
    task="With no run: the task or suite whose test split the outputs are of.",
    test="With no run: the test pairs that the outputs are of.",
    baseline="The row that the others are set against.",
    out="A folder for results.json and report.html. Default: none is written.",
)
def command(
    runs: Annotated[
        list[Path] | None, typer.Argument(metavar="[RUN]...", help="Runs' folders, or their results.json.")
    ] = None,
    outputs: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=FILE,…", help="Another system as a row: a file of outputs for each seed."),
    ] = None,
    references: Annotated[
        str, typer.Option(metavar="FILE,…", help="With no run: one or more files of references, one a line.")
    ] = "",
    ignore: Annotated[str, typer.Option(help="Score every row without regard to these: case,spacing.")] = "",
    kind: Annotated[
        str | None, typer.Option("--format", help="Write markdown, csv, latex or json instead.")
    ] = None,
    fail_on: Annotated[
        str, typer.Option(help="Of two runs: exit with 1 past these changes: bleu:-0.5,speed:-10%.")
    ] = "",
    costs_only: Annotated[
        bool, typer.Option("--costs-only", help="Of two runs: leave accuracy out.")
    ] = False,
    **settings: Any,
) -> None:
    """Set runs and other systems' outputs in one table, or check one run against another."""
    from s2sbench.report.compare import compare as changes
    from s2sbench.report.wording import visible
    from s2sbench.store.results import Results

    read = [Results.read(run) for run in runs or ()]
    asked = {"outputs": outputs, "references": references, "ignore": ignore} | settings
    asked = {name: value for name, value in asked.items() if value not in (None, "", [], ())}
    is_check, is_plain_pair = bool(fail_on or costs_only), len(read) == 2 and not (asked or kind)
    if is_check and not is_plain_pair:
        raise UsageError("--fail-on and --costs-only check one run against another: give two, and no more.")
    if not is_plain_pair:
        _show_table(read, kind, asked)
        return

    old, new = read
    if not is_check and not {v["name"] for v in old.variants} & {v["name"] for v in new.variants}:
        _show_table(read, None, {})
        return
    grid, breaches = changes(old, new, fail_on, costs_only)
    if not is_check:
        try:
            _show_table(read, None, {})
            print()
        except UsageError as error:  # A results.json may have been kept without the rest of its run.
            print(f"No verdicts between the runs: {visible(str(error))}", file=sys.stderr)
    _show_changes(old, new, grid, breaches)
    raise typer.Exit(1 if breaches else 0)

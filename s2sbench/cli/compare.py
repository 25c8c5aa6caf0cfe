from pathlib import Path
from typing import Annotated

import typer


def command(
    old: Annotated[Path, typer.Argument(help="A run's folder, or its results.json.")],
    new: Annotated[Path, typer.Argument(help="The run to set against it.")],
    fail_on: Annotated[str, typer.Option(help="Exit with 1 past these changes: bleu:-0.5,speed:-10%.")] = "",
    costs_only: Annotated[bool, typer.Option("--costs-only", help="Leave accuracy out.")] = False,
) -> None:
    """Set two runs side by side."""
    from s2sbench.report.compare import compare, differences
    from s2sbench.report.terminal import grid_table, make_console, plain
    from s2sbench.store.results import Results

    runs = Results.read(old), Results.read(new)
    grid, breaches = compare(*runs, fail_on, costs_only)
    notes = (
        [plain(f"The runs differ in: {'; '.join(found)}", "yellow")] if (found := differences(*runs)) else []
    )
    make_console().print(grid_table(grid), *notes, *(plain(breach, "red") for breach in breaches), sep="\n")
    raise typer.Exit(1 if breaches else 0)

import sys
from pathlib import Path
from typing import Annotated

import typer

from s2sbench.cli.common import write_lines
from s2sbench.errors import unknown


def command(
    run: Annotated[Path, typer.Argument(help="A run's folder.")],
    kind: Annotated[
        str | None, typer.Option("--format", help="Write markdown, csv, latex or json instead.")
    ] = None,
) -> None:
    """Show a run's results and redraw its report.html, or export its table."""
    from s2sbench.report.tables import EXPORTERS
    from s2sbench.store.results import Results

    results = Results.read(run)
    if kind is not None:
        if kind not in EXPORTERS:
            raise unknown("format", kind, EXPORTERS)
        write_lines([EXPORTERS[kind](results).rstrip("\n")])
        return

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

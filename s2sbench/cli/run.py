from pathlib import Path
from typing import Annotated, Any

import typer

from s2sbench.cli.common import with_settings
from s2sbench.settings import FIELDS


@with_settings(FIELDS)
def command(
    config: Annotated[Path | None, typer.Option(help="A TOML file of settings; flags override it.")] = None,
    quiet: Annotated[bool, typer.Option("--quiet", help="Show no plan and no progress.")] = False,
    **settings: Any,
) -> None:
    """Train variants under the same conditions, and compare them."""
    from s2sbench.harness.experiment import run
    from s2sbench.report.terminal import make_console, show_results

    results = run(config=config, quiet=quiet, **settings)
    show_results(results, make_console())
    raise typer.Exit(1 if results["failures"] else 0)

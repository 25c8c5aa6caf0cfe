from typing import Annotated, Any

import typer

from s2sbench.cli.common import Config, conclude, with_settings
from s2sbench.settings import FIELDS


@with_settings(FIELDS, several=True)
def command(
    config: Config = None,
    quiet: Annotated[bool, typer.Option("--quiet", help="Show no plan and no progress.")] = False,
    **settings: Any,
) -> None:
    """Train variants under the same conditions, and compare them."""
    from s2sbench.experiment.run import run

    conclude(run(config=config, quiet=quiet, **settings))

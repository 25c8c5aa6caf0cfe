from pathlib import Path
from typing import Annotated, Any

import typer

from s2sbench.cli.common import conclude, with_settings
from s2sbench.settings import EVALUATION_SETTINGS


@with_settings(EVALUATION_SETTINGS)
def command(run: Annotated[Path, typer.Argument(help="A run's folder.")], **settings: Any) -> None:
    """Score a run's models on its test split, or on another file, without training."""
    from s2sbench.experiment.evaluate import evaluate

    conclude(evaluate(run, **settings))

from pathlib import Path
from typing import Annotated, Any

import typer

from s2sbench.cli.common import conclude, with_settings
from s2sbench.settings import EVALUATION_SETTINGS


@with_settings(
    EVALUATION_SETTINGS,
    test="Other test pairs. Default: the run's own test split.",
    plugins="Plugins that training was given as files, named again.",
    beam="Beam size; further sizes add a table by beam. Default: the run's.",
    max_len="Most tokens in an output. Default: the run's.",
    out="Where the results go. Default: the run's folder, or its evaluations/ for another test file.",
    executor="inline scores in this process, for debugging. Default: local.",
)
def command(run: Annotated[Path, typer.Argument(help="A run's folder.")], **settings: Any) -> None:
    """Score a run's models on its test split, or on another file, without training."""
    from s2sbench.experiment.evaluate import evaluate

    conclude(evaluate(run, **settings))

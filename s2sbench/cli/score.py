from pathlib import Path
from typing import Annotated

import typer

from s2sbench.cli import common


def command(
    models: common.Models,
    source: Annotated[Path, typer.Option(help="Sources, one a line.")],
    target: Annotated[Path, typer.Option(help="Targets, one a line.")],
    token_scores: Annotated[
        bool, typer.Option("--token-scores", help="Add a tab and each token's log-probability, then EOS's.")
    ] = False,
    backend: common.Backend = "auto",
    device: common.Device = "auto",
    precision: common.Precision = "screened",
    threads: common.Threads = None,
    plugins: common.Plugins = "",
    encoding: common.Encoding = None,
) -> None:
    """Write the log-probability of each target given its source, one a line."""
    from s2sbench.data.parallel import aligned_lines
    from s2sbench.decoding.loading import load
    from s2sbench.decoding.nbest import spaced

    pairs = aligned_lines(source, target, encoding)
    sources, targets = ([pair[side] for pair in pairs] for side in range(2))
    translator = load(models, backend, device, precision, threads, plugins)
    common.write_lines(
        f"{sum(scores):.6f}\t{spaced(scores)}" if token_scores else f"{sum(scores):.6f}"
        for scores in translator.token_scores(sources, targets)
    )

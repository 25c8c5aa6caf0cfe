from pathlib import Path
from typing import Annotated

import typer

from s2sbench.cli import common
from s2sbench.errors import UsageError


def command(
    model: Annotated[Path, typer.Argument(help="A model directory or an export.")],
    sentences: Annotated[Path, typer.Argument(help="One a line; after a tab, a label to show instead.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="An .svg, .png or .pdf file.")] = Path(
        "pca.svg"
    ),
    plugins: common.Plugins = "",
    encoding: common.Encoding = None,
) -> None:
    """Plot sentence vectors on their first two principal components."""
    from s2sbench.data.lines import read_lines
    from s2sbench.decoding.loading import load
    from s2sbench.report.plots import draw_projection
    from s2sbench.store import files

    lines = [line.partition("\t") for line in read_lines(sentences, encoding) if line.strip()]
    if not 2 <= len(lines) <= 1000:
        raise UsageError(f"{sentences} has {len(lines):,} sentences; a plot takes 2 to 1,000.")
    if (kind := output.suffix[1:].lower()) not in ("svg", "png", "pdf"):
        raise UsageError("--output must end in .svg, .png or .pdf.")
    vectors = load(model, plugins=plugins).encode([text for text, _, _ in lines])
    files.write(output, draw_projection(vectors, [label.strip() or text for text, _, label in lines], kind))

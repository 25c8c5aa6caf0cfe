from pathlib import Path
from typing import Annotated

import typer

from s2sbench.cli import common


def command(
    model: Annotated[Path, typer.Argument(help="A model directory.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The file to write, such as model.pt.")],
    plugins: common.Plugins = "",
) -> None:
    """Write a model as one TorchScript file that needs neither its plugins nor s2sbench."""
    from s2sbench.decoding.export import export
    from s2sbench.decoding.loading import open_member, program_of
    from s2sbench.plugins.parsing import parse_plugins

    member = open_member(model, parse_plugins(plugins))
    program_of(member)  # The export holds it too.
    export(member, output)

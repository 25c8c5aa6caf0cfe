"""The command line: one file a command. Each imports its work only when it runs."""

import os
import sys
from importlib import import_module

import typer

from s2sbench import __version__
from s2sbench.errors import UsageError

_COMMANDS = (
    "run",
    "evaluate",
    "report",
    "compare",
    "translate",
    "score",
    "rescore",
    "pca",
    "bench",
    "export",
    "data",
    "tasks",
)

app = typer.Typer(
    add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode="markdown"
)
for _name in _COMMANDS:
    app.command(_name)(import_module(f"s2sbench.cli.{_name}").command)
app.add_typer(import_module("s2sbench.cli.plugins").app, name="plugins")


@app.callback(invoke_without_command=True)
def _top(version: bool = typer.Option(False, "--version", help="Show the version.")) -> None:
    """Does a change to a sequence-to-sequence model help, and what does it cost?"""
    if version:
        print(__version__)
        raise typer.Exit


def main() -> None:
    try:
        app(prog_name="s2sbench")
    except BrokenPipeError:  # The reader, such as `head`, has had enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (UsageError, OSError, MemoryError) as error:
        from s2sbench.report.wording import visible

        print(f"error: {visible(str(error)) or 'out of memory'}", file=sys.stderr)
        sys.exit(2 if isinstance(error, UsageError) else 1)

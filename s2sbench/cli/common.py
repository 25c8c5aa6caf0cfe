"""Options that several commands share."""

import inspect
import sys
import typing
from collections.abc import Callable, Iterable
from dataclasses import fields
from pathlib import Path
from typing import Annotated, TypeVar

import typer

from s2sbench import settings
from s2sbench.values import required_type

if typing.TYPE_CHECKING:
    from s2sbench.store.results import Results

Command = TypeVar("Command", bound=Callable[..., None])

Models = Annotated[
    list[Path],
    typer.Argument(metavar="MODEL...", help="A model directory or an export; several make an ensemble."),
]
Backend = Annotated[str, typer.Option(help="auto, native, torchscript or eager.")]
Device = Annotated[str, typer.Option(help="auto, cpu, cuda or cuda:N.")]
Precision = Annotated[str, typer.Option(help="screened (fp32's outputs, sooner), fp32, or int8 (lossy).")]
Threads = Annotated[int | None, typer.Option(help="CPU threads. Default: all cores.")]
Plugins = Annotated[str, typer.Option(help="Plugins that training was given as files, named again.")]
Config = Annotated[Path | None, typer.Option(help="A TOML file of settings; flags override it.")]
Encoding = Annotated[str | None, typer.Option(help="The input's encoding. Default: UTF-8.")]


def _parameter(name: str, panel: str, several: bool, own_help: str | None) -> inspect.Parameter:
    field = settings.FIELDS[name]
    kind, text, flag = required_type(field.type), field.metadata["help"], settings.flag(name)
    metavar = None
    if typing.get_origin(kind) is typing.Literal:
        kind, metavar, text = str, "NAME", f"{text} One of {', '.join(typing.get_args(kind))}."
    elif name in ("tune", "vary"):
        kind, metavar = list[str], "NAME=A,B"
    elif several and name in settings.FILE_SETTINGS:
        kind, metavar = list[str], "FILE"
    elif typing.get_origin(kind) is tuple:
        kind, metavar = str, "A,B"
    if name in settings.SUITED:
        text += " Default: suits the data."
    elif field.default:
        text += f" Default: {field.default[0] if isinstance(field.default, tuple) else field.default}."
    flag = f"{flag}/--no-{flag[2:]}" if kind is bool and field.default is None else flag
    option = typer.Option(
        None, flag, help=own_help or text, metavar=metavar, rich_help_panel=panel, show_default=False
    )
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=option, annotation=kind | None)


def with_settings(names: Iterable[str], several: bool = False, **helps: str) -> Callable[[Command], Command]:
    """Gives a command that takes `**settings` a flag for each of these. With `several`, files may repeat.

    `helps` are for the flags that mean something else than in `run`.
    """
    wanted = set(names)

    def decorate(command: Command) -> Command:
        *own, _ = inspect.signature(command).parameters.values()
        flags = [
            _parameter(f.name, panel, several, helps.get(f.name))
            for panel, group in settings.GROUPS.items()
            for f in fields(group)
            if f.name in wanted
        ]
        command.__signature__ = inspect.Signature([*own, *flags])  # type: ignore[attr-defined]
        command.__annotations__ = {parameter.name: parameter.annotation for parameter in [*own, *flags]}
        return command

    return decorate


def conclude(results: "Results") -> None:
    from s2sbench.report.terminal import make_console, show_results

    show_results(results, make_console())
    raise typer.Exit(1 if results["failures"] else 0)


def write_lines(lines: Iterable[str]) -> None:
    """Data goes out as UTF-8, whatever the locale."""
    sys.stdout.buffer.write("".join([f"{line}\n" for line in lines]).encode())
    sys.stdout.buffer.flush()

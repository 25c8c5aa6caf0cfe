"""Opens models, and picks the backend that decodes them."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

from s2sbench import _core, machine
from s2sbench.decoding.members import Member, open_directory
from s2sbench.decoding.native import NativeBackend
from s2sbench.decoding.translator import Translator
from s2sbench.errors import UsageError
from s2sbench.plugins.parsing import parse_plugins
from s2sbench.plugins.plugin import Plugin
from s2sbench.store.programs import Program, read_program, write_program
from s2sbench.values import convert

BackendName = Literal["auto", "native", "torchscript", "eager"]
Precision = Literal["screened", "fp32", "int8"]
Location = str | os.PathLike[str]


def _open(path: Location, plugins: Sequence[Plugin]) -> Member:
    """A model directory, or an export. TorchScript is code, so only a file named outright is opened."""
    if Path(path).is_file():
        from s2sbench.decoding.export import open_export

        return open_export(Path(path))
    return open_directory(Path(path), plugins)


def open_member(path: Location, plugins: Sequence[Plugin] = ()) -> Member:
    """With the code of all its plugins."""
    return _open(path, plugins).with_code()


def program_of(member: Member) -> Program | None:
    """Compiles it if need be. Where that fails, the member's `refusal` says why."""
    if not member.program and not member.refusal:
        from s2sbench.decoding.compiling import compile_member

        compile_member(member)
    return member.program


def store_program(member: Member, directory: Path) -> None:
    """Gives the member's own directory a program, if it compiles and has none that fits."""
    if not read_program(directory, member.config, member.weights) and (program := program_of(member)):
        write_program(directory, program, member.config, member.weights)


def make_translator(
    members: Sequence[Member],
    backend: str = "auto",
    device: str = "auto",
    precision: str = "screened",
    threads: int | None = None,
) -> Translator:
    convert("backend", backend, BackendName)
    convert("precision", precision, Precision)
    count = machine.cores() if threads is None else convert("threads", threads, int, 1, _core.MAX_THREADS)
    configs = [member.config for member in members]
    if not members or any(
        (c.target.tokens, c.target.tokenizer.name)
        != (configs[0].target.tokens, configs[0].target.tokenizer.name)
        for c in configs
    ):
        raise UsageError("an ensemble needs members that share one target vocabulary.")
    transforms = [member.transform for member in members]
    if backend in ("auto", "native") and device in ("auto", "cpu"):
        compiled = [(m.config, m.weights, program) for m in members if (program := program_of(m))]
        if len(compiled) == len(members):
            return Translator(configs, transforms, NativeBackend(compiled, precision, count), precision)
    if backend == "native":
        reasons = [f"{m.config.variant.name} does not compile: {m.refusal}" for m in members if m.refusal]
        raise UsageError(
            f"{reasons[0] if reasons else 'the native backend runs on the CPU'}. Use --backend auto."
        )

    from s2sbench.decoding.modules import torch_backend

    engine = torch_backend(
        [member.with_code() for member in members], backend, machine.resolve_device(device), precision, count
    )
    return Translator(configs, transforms, engine, precision if engine.device == "cpu" else "fp32")


def load(
    model: Location | Sequence[Location],
    backend: str = "auto",
    device: str = "auto",
    precision: str = "screened",
    threads: int | None = None,
    plugins: Sequence[Any] = (),
) -> Translator:
    """Opens a model directory or an export; several of them decode as an ensemble.

    `plugins` names again, as `FILE.py:name`, any plugin that training was given as a file. A model with
    a stored program needs only its transforms.
    """
    paths = [model] if isinstance(model, str | os.PathLike) else model
    named = parse_plugins(plugins)
    return make_translator([_open(path, named) for path in paths], backend, device, precision, threads)

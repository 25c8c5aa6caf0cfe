"""Opens models, and picks the backend that decodes them."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from s2sbench import _core, machine
from s2sbench.decoding.native import NativeBackend
from s2sbench.decoding.translator import Translator
from s2sbench.errors import UsageError
from s2sbench.plugins.plugin import Plugin, parse_plugins
from s2sbench.plugins.variant import Transform
from s2sbench.store.models import ModelConfig, Weights, read_config, read_weights
from s2sbench.store.runs import run_of
from s2sbench.values import convert

BackendName = Literal["auto", "native", "torchscript", "eager"]
Precision = Literal["screened", "fp32", "int8"]
Location = str | os.PathLike[str]


@dataclass
class Member:
    """One model, ready for any backend."""

    config: ModelConfig
    weights: Weights
    transform: Transform
    module: Any = None  # A torch module with these weights, if one exists already.


def open_member(path: Location, plugins: Sequence[Plugin] = ()) -> Member:
    """A model directory, or an export. TorchScript is code, so only a file named outright is opened."""
    if Path(path).is_file():
        from s2sbench.decoding.export import open_export

        return open_export(Path(path))
    config = read_config(Path(path))
    config = replace(config, variant=config.variant.with_code(plugins, run_of(Path(path))))
    return Member(config, read_weights(Path(path), config), config.variant.transform())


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
    can_be_native = all(config.variant.is_native for config in configs) and device in ("auto", "cpu")
    transforms = [member.transform for member in members]
    if backend in ("auto", "native") and can_be_native:
        native = NativeBackend([(member.config, member.weights) for member in members], precision, count)
        return Translator(configs, transforms, native, precision)
    if backend == "native":
        raise UsageError(
            "the native backend runs standard, peeky and peeky-output with the default encoder, on the CPU. "
            "Use --backend auto."
        )

    from s2sbench.decoding.modules import torch_backend

    engine = torch_backend(members, backend, machine.resolve_device(device), precision, count)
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

    `plugins` names again, as `FILE.py:name`, any plugin that training was given as a file.
    """
    paths = [model] if isinstance(model, str | os.PathLike) else model
    named = parse_plugins(plugins)
    return make_translator([open_member(path, named) for path in paths], backend, device, precision, threads)

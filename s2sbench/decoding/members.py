"""One model as the backends take it, and how a model directory becomes one."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from s2sbench.plugins.parsing import parts_of
from s2sbench.plugins.plugin import Plugin
from s2sbench.plugins.variant import Transform, Variant
from s2sbench.store.models import ModelConfig, Weights, read_config, read_weights
from s2sbench.store.programs import Program, read_program
from s2sbench.store.runs import run_of


@dataclass
class Member:
    config: ModelConfig
    weights: Weights
    transform: Transform
    module: Any = None  # A torch module with these weights, if one exists already.
    program: Program | None = None
    refusal: str = ""  # Why it has no program, once compiling was tried.
    code_in: tuple[Sequence[Plugin], Path] | None = None  # Where to look, if its plugins' code is not loaded.

    def with_code(self) -> "Member":
        """Loads the code of its encoder and decoder, of which a program needs none."""
        if self.code_in:
            self.config = replace(self.config, variant=self.config.variant.with_code(*self.code_in))
            self.code_in = None
        return self


def open_directory(path: Path, plugins: Sequence[Plugin]) -> Member:
    config, run = read_config(path), run_of(path)
    transform = config.variant.only_transforms().with_code(plugins, run).transform()
    for part in (config.variant.encoder, config.variant.decoder):
        # A program would ignore changed code, which whoever names it expects to run.
        if any(named.name == part.name and not named.built_in for own in plugins for named in parts_of(own)):
            Variant.of([part]).with_code(plugins, run)
    weights = read_weights(path, config)
    program = read_program(path, config, weights)
    return Member(config, weights, transform, program=program, code_in=(plugins, run))

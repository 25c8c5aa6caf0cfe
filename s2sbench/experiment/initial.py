"""`--init-from`: the stored model that a run's models start from."""

import hashlib
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torch import nn

from s2sbench import settings as options
from s2sbench.errors import UsageError
from s2sbench.models.seq2seq import build_model
from s2sbench.plugins.plugin import Plugin
from s2sbench.plugins.variant import BASELINE
from s2sbench.settings import DataSettings
from s2sbench.store import runs
from s2sbench.store.held_out import read_trained
from s2sbench.store.models import ModelConfig, Weights, read_config, read_weights

_SHAPE = "embed", "hidden", "layers", "cell"  # Of the weights.


def _named(plugin: Plugin) -> str:
    if plugin.file_hash:
        raise UsageError(
            f"the model for --init-from has the plugin {plugin.name}, which is not installed. "
            "Name its parts with --variants."
        )
    return plugin.unambiguous()


@dataclass(frozen=True)
class InitialModel:
    path: Path
    config: ModelConfig
    weights: Weights

    @classmethod
    def read(cls, path: Path) -> "InitialModel":
        """It needs no plugin's code."""
        config = read_config(path)
        return cls(path, config, read_weights(path, config))

    @cached_property
    def digest(self) -> str:
        found = hashlib.sha256()
        for name, array in sorted(self.weights.items()):
            found.update(f"{name}{array.shape}".encode() + array.tobytes())
        return found.hexdigest()

    @property
    def _run(self) -> Path | None:
        return run if ((run := runs.run_of(self.path)) / runs.EXPERIMENT).exists() else None

    def trained_on(self) -> set[int] | None:
        """The fingerprints of its training sources, if its run is at hand."""
        return read_trained(self._run) if self._run else None

    def _its_data(self) -> dict[str, Any]:
        if not self._run:
            raise UsageError(f"{self.path} is not inside a run, so give the data with --train or --task.")
        settings = options.given({"config": self._run / runs.SETTINGS})
        data = vars(DataSettings()).keys() - {"recipe", "source_tokenizer", "target_tokenizer"}
        return {name: value for name, value in settings.items() if name in data}

    def completed(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """The user's settings, with the model's sizes and tokenizers, and by default its parts and data."""
        config, model = self.config, asdict(self.config.settings)
        fixed = {name: model[name] for name in _SHAPE}
        fixed |= {"source_tokenizer": config.source.tokenizer.name}
        fixed |= {"target_tokenizer": config.target.tokenizer.name}
        for name, value in fixed.items():
            if given.get(name, value) not in (value, "auto"):
                raise UsageError(
                    f"the model for --init-from has {name} {value}, not {given[name]}. "
                    f"Leave out {options.flag(name)}."
                )
        defaults = {"dropout": model["dropout"]}
        if not given.keys() & {"task", "train", "train_source"}:
            defaults |= self._its_data()
        if not given.get("plugins") and not given.get("variants"):
            defaults["variants"] = ("+".join(map(_named, config.variant.plugins)) or BASELINE,)
        return defaults | dict(given) | fixed

    def _fitting(self, model: nn.Module, config: ModelConfig) -> Weights:
        """The tensors of the same name and shape. A table may have grown, by the new tokens at its end."""
        grown = {(len(self.config.source), len(config.source)), (len(self.config.target), len(config.target))}
        return {
            name: stored
            for name, tensor in model.state_dict().items()
            if (stored := self.weights.get(name)) is not None
            and stored.ndim == tensor.dim()
            and all(
                old == new or (old, new) in grown for old, new in zip(stored.shape, tensor.shape, strict=True)
            )
        }

    def share_of(self, config: ModelConfig) -> float:
        """Of a model's parameters: those in tensors that start from the stored ones."""
        with torch.device("meta"):
            model = build_model(config)
        fitting, sizes = self._fitting(model, config), {n: p.numel() for n, p in model.named_parameters()}
        return sum(size for name, size in sizes.items() if name in fitting) / sum(sizes.values())

    @torch.no_grad()
    def load_into(self, model: nn.Module, config: ModelConfig) -> None:
        """Whatever the stored model lacks stays as it was drawn."""
        tensors = model.state_dict()
        for name, stored in self._fitting(model, config).items():
            tensors[name][tuple(map(slice, stored.shape))] = torch.tensor(stored)

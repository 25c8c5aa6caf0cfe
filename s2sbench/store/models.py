"""A model directory: config.json, model.safetensors and a vocabulary for each side."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from s2sbench.data.tokenizers import make_tokenizer
from s2sbench.data.vocabulary import SPECIAL_IDS, Vocabulary
from s2sbench.errors import UsageError
from s2sbench.plugins.variant import Variant
from s2sbench.settings import ModelSettings, build
from s2sbench.store import files
from s2sbench.values import convert

Weights = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class ModelConfig:
    """All of a model but its weights."""

    variant: Variant
    settings: ModelSettings
    source: Vocabulary
    target: Vocabulary
    max_len: int
    max_len_ratio: float = 0.0  # Target tokens that each source token allows, where that gives more.

    def copy_ids(self) -> list[int]:
        """For each source id, the same token's id in the target vocabulary, or UNK."""
        return [*range(SPECIAL_IDS), *self.target.ids(self.source.tokens)]

    def to_files(self) -> dict[str, bytes]:
        config = {"variant": self.variant.to_json(), **asdict(self.settings)}
        config |= {"max_len": self.max_len, "max_len_ratio": self.max_len_ratio}
        found = {"config.json": files.to_json(config).encode()}
        for side, vocabulary in (("source", self.source), ("target", self.target)):
            values = {"tokenizer": vocabulary.tokenizer.name, "tokens": vocabulary.tokens}
            found[f"{side}.vocabulary.json"] = files.to_json(values, indent=0).encode()
            if vocabulary.tokenizer.model:
                found[f"{side}.sentencepiece"] = vocabulary.tokenizer.model
        return found

    @classmethod
    def from_files(cls, read: Callable[[str], bytes], where: Path) -> "ModelConfig":
        config = files.from_json(read("config.json"), where / "config.json")
        try:
            source, target = (_vocabulary(side, read, where) for side in ("source", "target"))
            max_len = convert("max_len", config["max_len"], int, 1)
            ratio = convert("max_len_ratio", config.get("max_len_ratio", 0), float, 0)
            variant, settings = Variant.from_json(config["variant"]), build(ModelSettings, config)
            return cls(variant, settings, source, target, max_len, ratio)
        except (KeyError, TypeError, AttributeError) as error:
            raise UsageError(f"the model's description in {where} is damaged: {error!r}") from error


def _vocabulary(side: str, read: Callable[[str], bytes], where: Path) -> Vocabulary:
    name = f"{side}.vocabulary.json"
    values = files.from_json(read(name), where / name)
    if "\n" in "".join(values["tokens"]):
        raise UsageError(f"{where / name} is damaged: a token holds a line break.")
    model = read(f"{side}.sentencepiece") if values["tokenizer"] == "sentencepiece" else b""
    return Vocabulary(make_tokenizer(values["tokenizer"], model), values["tokens"])


def save_model(directory: Path, config: ModelConfig, weights: Weights) -> None:
    files.write(directory / "model.safetensors", save(weights))
    for name, content in reversed(config.to_files().items()):
        files.write(directory / name, content)


def read_config(directory: Path) -> ModelConfig:
    if not (directory / "config.json").is_file():
        inside = min(directory.glob("*/seed-*/config.json"), default=None)
        hint = f" Name one of its models, such as {inside.parent}." if inside else ""
        raise UsageError(f"{directory} is not a model directory: it has no config.json.{hint}")
    return ModelConfig.from_files(lambda name: files.read(directory / name), directory)


def read_weights(directory: Path, config: ModelConfig) -> Weights:
    path = directory / "model.safetensors"
    try:
        weights = load_file(path)
    except (OSError, SafetensorError, TypeError) as error:
        raise UsageError(f"{path} is missing, truncated or damaged: {error}") from error
    check_weights(weights, config, path)
    return weights


def check_weights(weights: Weights, config: ModelConfig, where: Path) -> None:
    for name, array in weights.items():
        lowest, highest = array.min(initial=0), array.max(initial=0)
        is_mask = lowest == -np.inf and "weight" not in name and "bias" not in name  # A plugin's buffer.
        if not np.isfinite(highest) or not (np.isfinite(lowest) or is_mask):
            raise UsageError(f"{where}: {name} has values that are not finite.")
    expected = {"decoder.fc.weight": len(config.target)}
    if config.variant.encoder == Variant().encoder:  # Another may mean something else by this name.
        expected["encoder.embedding.weight"] = len(config.source)
    for name, rows in expected.items():
        if name in weights and weights[name].shape[:1] != (rows,):
            raise UsageError(
                f"{where}: {name} has shape {weights[name].shape}, but the vocabulary has {rows} ids."
            )

"""What a run keeps of its data, so that it can be evaluated without the original files."""

from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np
from safetensors.numpy import load, save

from s2sbench.data.pairs import Pair
from s2sbench.store import files


def write_held_out(folder: Path, splits: Mapping[str, list[Pair]], trained: Iterable[int]) -> None:
    """`trained` are the fingerprints of the training sources."""
    files.write_json(
        folder / "data/held-out.json", {split: splits[split] for split in ("valid", "test")}, None
    )
    files.write(folder / "data/trained.safetensors", save({"sources": np.array(sorted(trained), np.uint64)}))


def read_held_out(folder: Path, split: str) -> list[Pair]:
    return [(source, target) for source, target in files.read_json(folder / "data/held-out.json")[split]]


def read_trained(folder: Path) -> set[int]:
    return set(load(files.read(folder / "data/trained.safetensors"))["sources"].tolist())

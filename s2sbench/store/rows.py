"""A row's directory within a run. It belongs to one set of code and settings for good."""

import itertools
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from s2sbench.store import files, runs
from s2sbench.store.models import read_config
from s2sbench.store.records import Tuning

_MANIFEST = "variant.json"


@dataclass(frozen=True)
class TrainedRow:
    name: str
    parts: list[str]
    changes: dict[str, Any]
    tuning: Tuning
    models: dict[int, str]  # Directories within the run, by seed.
    defaults: dict[str, Any] = field(default_factory=dict)  # Those that its preset set.


class RowFolder:
    def __init__(self, path: Path, manifest: dict[str, Any]) -> None:
        self.path, self.name, self._manifest = path, path.name, manifest

    @classmethod
    def claim(
        cls, run: Path, key: str, toolkit: str, name: str, parts: list[str], changes: dict[str, Any]
    ) -> "RowFolder":
        """The one with this key, or a new one: `name`, or where that is taken `name~2`, and so on."""
        folders = cls._all(run)
        found = next((folder for folder in folders if folder._manifest["key"] == key), None)
        if found is None:
            paths = (run / (runs.directory_name(name) + f"~{n}" * (n > 1)) for n in itertools.count(1))
            path = next(
                p for p in paths if p.name.casefold() not in runs.RESERVED and not runs.holds_files(p)
            )
            found = cls(path, {"key": key, "toolkit": toolkit, "tuning": None, "seeds": []})
        last = max((folder._manifest["claimed"] for folder in folders), default=0)
        found.update(name=name, parts=parts, changes=changes, claimed=last + 1)
        return found

    @classmethod
    def _all(cls, run: Path) -> list["RowFolder"]:
        """In the order in which they were last claimed."""
        folders = [cls(path.parent, files.read_json(path)) for path in run.glob(f"*/{_MANIFEST}")]
        return sorted(folders, key=lambda folder: folder._manifest["claimed"])

    def update(self, **values: Any) -> None:
        self._manifest |= values
        files.write_json(self.path / _MANIFEST, self._manifest)

    @property
    def tuning(self) -> Tuning | None:
        return self._manifest["tuning"]

    def trained(self) -> TrainedRow:
        m = self._manifest
        models = {seed: f"{self.name}/seed-{seed}" for seed in m["seeds"]}
        return TrainedRow(m["name"], m["parts"], m["changes"], m["tuning"], models, m.get("defaults", {}))


def _rows_of_format_1(run: Path, settings: dict[str, Any]) -> list[TrainedRow]:
    rows, tuning = [], Tuning(trials=[], chosen={"learning_rate": settings["learning_rate"]})
    for first in sorted(run.glob("*/seed-0")):
        models = {seed: f"{first.parent.name}/seed-{seed}" for seed in range(settings["seeds"])}
        if not (first.parent / _MANIFEST).exists() and all(runs.is_trained(run / m) for m in models.values()):
            variant = read_config(first).variant
            rows.append(TrainedRow(variant.name, variant.parts, {}, tuning, models))
    return rows


def trained_rows(run: Path, toolkit: str, settings: dict[str, Any]) -> list[TrainedRow]:
    """Every row that this toolkit code trained to its end; of several with one name, the latest."""
    if not toolkit:
        return _rows_of_format_1(run, settings)
    folders = [f for f in RowFolder._all(run) if f._manifest["toolkit"] == toolkit and f._manifest["seeds"]]
    return list({folder._manifest["name"]: folder.trained() for folder in folders}.values())

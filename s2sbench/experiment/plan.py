"""What a run is going to do: the corpus, and for each row its job and what is to be tuned."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from s2sbench.data.corpus import Corpus, digest
from s2sbench.executors.base import Hardware
from s2sbench.experiment.initial import InitialModel
from s2sbench.experiment.job import Job
from s2sbench.experiment.rows import Row
from s2sbench.experiment.tuning import Search
from s2sbench.plugins.plugin import Plugin
from s2sbench.settings import (
    RunSettings,
)
from s2sbench.store.metrics import PluginMetric
from s2sbench.store.records import Failure
from s2sbench.store.runs import folder_name


@dataclass
class PlannedRow:
    row: Row
    job: Job  # Before tuning, with seed 0.
    search: Search
    defaults: dict[str, Any]  # Those of its preset that apply.

    @property
    def key(self) -> str:
        """Of everything that decides its models, but the seed."""
        return digest([self.job.key, asdict(self.search)])


@dataclass
class Plan:
    corpus: Corpus
    settings: dict[str, Any]  # All of them, with every default resolved.
    run: RunSettings
    hardware: Hardware
    identity: dict[str, Any]  # What makes two runs one experiment.
    baseline: str
    rows: list[PlannedRow]
    failures: list[Failure]  # Rows that failed their check, and are not trained.
    cautions: list[str]
    metric: str
    plugin_metrics: list[PluginMetric]
    task: Plugin | None
    initial: InitialModel | None

    @property
    def plugins(self) -> list[Plugin]:
        """Of every kind."""
        variants = [planned.row.variant for planned in self.rows]
        parts = [plugin for variant in variants for plugin in (*variant.plugins, variant.preset)]
        return [p for p in (*parts, *(name.plugin for name in self.plugin_metrics), self.task) if p]

    @property
    def folder(self) -> Path:
        return self.run.out or Path("runs", folder_name(self.corpus.name, digest(self.identity)))

    @property
    def seeds(self) -> range:
        return range(self.run.first_seed, self.run.first_seed + self.run.seeds)

"""Settings to a plan: the corpus, and for each row its job and what is to be tuned."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

from s2sbench.data import corpus as corpora
from s2sbench.data.corpus import Corpus, digest
from s2sbench.data.defaults import suited_to
from s2sbench.data.settings import DataSettings
from s2sbench.decoding.lengths import length_limits
from s2sbench.errors import UsageError
from s2sbench.executors.base import Hardware
from s2sbench.experiment import sizing
from s2sbench.experiment.job import TOOLKIT, Job
from s2sbench.experiment.rows import Row, grid, make_rows, parse_values
from s2sbench.experiment.tuning import MOST_COMBINATIONS, Search, with_settings
from s2sbench.models.seq2seq import sizes_of
from s2sbench.plugins.check import check_variant
from s2sbench.settings import (
    RECIPES,
    TOKEN_SETTINGS,
    TUNABLE_SETTINGS,
    ModelSettings,
    RunSettings,
    TrainSettings,
    build,
)
from s2sbench.store.metrics import METRICS
from s2sbench.store.models import ModelConfig
from s2sbench.store.records import Failure
from s2sbench.store.runs import folder_name


@dataclass
class PlannedRow:
    row: Row
    job: Job  # Before tuning, with seed 0.
    search: Search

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

    @property
    def folder(self) -> Path:
        return self.run.out or Path("runs", folder_name(self.corpus.name, digest(self.identity)))

    @property
    def seeds(self) -> range:
        return range(self.run.first_seed, self.run.first_seed + self.run.seeds)


def _layers(given: Mapping[str, Any], defaults: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    """Where settings come from, the first winning."""
    chosen = [given, RECIPES.get(given.get("recipe", ""), {})]
    return [*chosen, suited_to(build(TrainSettings, *chosen).optimizer, defaults["task"]), defaults]


class _Planner:
    def __init__(self, given: Mapping[str, Any], hardware: Hardware) -> None:
        defaults = corpora.defaults(given)
        self.hardware = hardware
        self.data, self.run = build(DataSettings, given, defaults), build(RunSettings, given, defaults)
        if not self.run.beam:
            raise UsageError("--beam needs a size.")
        self.tuned = parse_values(self.run.tune, TUNABLE_SETTINGS)
        if len(grid(self.tuned)) > MOST_COMBINATIONS:
            raise UsageError(f"--tune makes more than the limit of {MOST_COMBINATIONS} combinations.")
        make_rows(self.run, {})  # A mistyped name is refused before the data is read.
        self.corpus = corpora.load_corpus(self.data)
        layers = _layers(given, ({} if self.data.task else self.corpus.suggested_settings()) | defaults)
        self.model, self.train = build(ModelSettings, *layers), self._precise(build(TrainSettings, *layers))
        if self.run.no_tune or self.data.recipe:
            self.train = replace(self.train, learning_rate=self.train.rate)
        self.threads = sizing.threads_for(self.model, len(self.corpus.target), hardware.cores)
        self._corpus_for = cache(self._tokenised)

    def _precise(self, train: TrainSettings) -> TrainSettings:
        if train.train_precision != "auto":
            return train
        return replace(train, train_precision="bf16" if self.hardware.bf16 else "fp32")

    def _tokenised(self, data: DataSettings) -> tuple[Corpus, str]:
        corpus = self.corpus if data == self.data else corpora.retokenised(self.corpus, self.data, data)
        return corpus, corpus.digest()

    def row(self, row: Row) -> PlannedRow:
        changes = dict(row.changes)
        data = replace(self.data, **{name: changes[name] for name in TOKEN_SETTINGS if name in changes})
        corpus, data_hash = self._corpus_for(data)
        if METRICS[self.train.metric].by_token and corpus.target.tokens != self.corpus.target.tokens:
            raise UsageError(
                f"{row.name} has other target tokens, so its {METRICS[self.train.metric].label} cannot be "
                "compared with the others'. Choose another --metric."
            )
        sources, targets = corpus.train_ids
        config = ModelConfig(
            row.variant, self.model, corpus.source, corpus.target, *length_limits(sources, targets)
        )
        device, ranks, remote = (
            self.hardware.device.partition(":")[0],
            self.hardware.ranks,
            self.hardware.remote,
        )
        valid = corpus.splits["valid"]
        job = Job(config, self.train, sources, targets, valid, data_hash, device, self.threads, ranks, remote)
        job = with_settings(job, row.changes)
        job = replace(job, settings=self._precise(job.settings), name=row.name)
        tuned = {name: values for name, values in self.tuned.items() if name not in changes}
        combinations = tuple(grid(tuned)) if tuned else ()
        for point in combinations or [()]:
            sizing.check_size(with_settings(job, point).config)
        tunes_rate = job.settings.learning_rate is None and "learning_rate" not in tuned
        return PlannedRow(row, job, Search.of(job, tunes_rate, combinations))

    def settings(self) -> dict[str, Any]:
        return asdict(self.data) | asdict(self.model) | asdict(self.train) | asdict(self.run)

    def identity(self) -> dict[str, Any]:
        found = {
            "data": self._corpus_for(self.data)[1],
            "toolkit": TOOLKIT,
            **asdict(self.model),
            **asdict(self.train),
        }
        found |= {"ranks": self.hardware.ranks, "threads": self.threads}
        return found | {
            "match_parameters": self.run.match_parameters,
            "device": self.hardware.device.partition(":")[0],
        }


def _findings(planned: PlannedRow) -> tuple[str, list[str]]:
    """The quick conformance check, at the row's own widths, which a plugin's options may depend on.

    Returns the first fault, and the notes.
    """
    config = planned.job.config
    notes: list[str] = []
    dropout = max(
        with_settings(planned.job, point).config.settings.dropout
        for point in planned.search.combinations or [()]
    )
    if config.variant.loss and planned.job.settings.label_smoothing:
        notes.append(
            f"{config.variant.loss} replaces cross-entropy, and so trains without its label smoothing. "
            "To compare the losses alone, set --label-smoothing 0."
        )
    for plugin, finding in check_variant(config.variant, replace(sizes_of(config), dropout=dropout)):
        if finding.problem and finding.required:
            return f"{plugin} fails the check '{finding.check}': {finding.problem}", notes
        notes += [f"{plugin}: {finding.problem}."] if finding.problem else []
    return "", notes


def make_plan(given: Mapping[str, Any], hardware: Hardware, in_suite: bool = False) -> Plan:
    """In a suite, rows keep the same names whatever each data set's defaults are."""
    planner = _Planner(given, hardware)
    settings = planner.settings()
    rows = make_rows(planner.run, {} if in_suite else settings | {"beam": planner.run.beam[0]})
    sound, failures, cautions = [], [], []
    for planned in map(planner.row, rows):
        fault, notes = _findings(planned)
        cautions += notes
        if fault:
            failures.append(Failure(variant=planned.row.name, error=fault))
        else:
            sound.append(planned)
    if planner.run.match_parameters and sound and sound[0].row is rows[0]:
        wanted = sizing.parameters(sound[0].job.config)
        for planned in sound:
            if "hidden" not in dict(planned.row.changes):
                planned.job = replace(planned.job, config=sizing.sized_to(planned.job.config, wanted))
    identity, cautions = planner.identity(), list(dict.fromkeys(cautions))
    return Plan(
        planner.corpus, settings, planner.run, hardware, identity, rows[0].name, sound, failures, cautions
    )

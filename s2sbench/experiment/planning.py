"""Settings to a plan: reads the corpus, makes each row's job, and checks its plugins."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from functools import cache
from typing import Any

from s2sbench.checks.parts import check_variant
from s2sbench.data import corpus as corpora
from s2sbench.data.corpus import Corpus
from s2sbench.data.defaults import suited_to
from s2sbench.data.named import task_plugin
from s2sbench.decoding.lengths import length_limits
from s2sbench.errors import UsageError
from s2sbench.executors.base import Hardware
from s2sbench.experiment import sizing
from s2sbench.experiment.initial import InitialModel
from s2sbench.experiment.job import TOOLKIT, Job
from s2sbench.experiment.plan import Plan, PlannedRow
from s2sbench.experiment.rows import Row, grid, make_rows, parse_defaults, parse_values, preset_defaults
from s2sbench.experiment.tuning import MOST_COMBINATIONS, Search, with_settings
from s2sbench.measure.accuracy import parse_metric
from s2sbench.models.seq2seq import sizes_of
from s2sbench.settings import (
    RECIPES,
    TOKEN_SETTINGS,
    TUNABLE_SETTINGS,
    DataSettings,
    ModelSettings,
    RunSettings,
    TrainSettings,
    build,
)
from s2sbench.store.metrics import METRICS, PluginMetric
from s2sbench.store.models import ModelConfig
from s2sbench.store.records import Failure


class _Planner:
    def __init__(self, given: Mapping[str, Any], hardware: Hardware) -> None:
        self.initial = InitialModel.read(given["init_from"]) if "init_from" in given else None
        given = self.initial.completed(given) if self.initial else given
        defaults = corpora.defaults(given)
        self.hardware = hardware
        self.data, self.run = build(DataSettings, given, defaults), build(RunSettings, given, defaults)
        self.task = task_plugin(self.data.task) if self.data.task else None
        self.fixed = RECIPES.get(given.get("recipe", ""), {}) | dict(given)  # No preset changes these.
        if not self.run.beam:
            raise UsageError("--beam needs a size.")
        self.tuned = parse_values(self.run.tune, TUNABLE_SETTINGS)
        if len(grid(self.tuned)) > MOST_COMBINATIONS:
            raise UsageError(f"--tune makes more than the limit of {MOST_COMBINATIONS} combinations.")
        make_rows(self.run, {})  # A mistyped name is refused before the data is read.
        self.extra_metrics = list(map(parse_metric, self.run.extra_metrics))
        metric = parse_metric(given["metric"]) if "metric" in given else None
        inherited = (self.initial.config.source, self.initial.config.target) if self.initial else ()
        self.corpus = corpora.load_corpus(self.data, inherited)
        layers = self._layers(defaults)
        self.model, self.train = build(ModelSettings, *layers), self._precise(build(TrainSettings, *layers))
        self.metric = metric or parse_metric(self.train.metric)
        if self.run.no_tune or self.data.recipe:
            self.train = replace(self.train, learning_rate=self.train.rate)
        self.threads = sizing.threads_for(self.model, len(self.corpus.target), hardware.cores)
        self._corpus_for = cache(self._tokenised)

    def _layers(self, defaults: Mapping[str, Any]) -> list[Mapping[str, Any]]:
        """Where settings come from, the first winning. `defaults` are the task's."""
        chosen: list[Mapping[str, Any]] = [self.fixed, parse_defaults(self.run.defaults)]
        if self.task and self.task.built_in:  # Its defaults are complete, and kept for each optimiser.
            return [*chosen, suited_to(build(TrainSettings, *chosen).optimizer, self.task.name), defaults]
        chosen.append(defaults)
        return [
            *chosen,
            suited_to(build(TrainSettings, *chosen).optimizer, None),
            self.corpus.suggested_settings(),
        ]

    def plugin_metrics(self) -> list[PluginMetric]:
        found = {m.plugin: m for m in (self.metric, *self.extra_metrics) if isinstance(m, PluginMetric)}
        if len(set(found.values())) < len(found):
            raise UsageError("two different metrics have the same name. Rename one.")
        return list(found.values())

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
        if self.initial and data != self.data:
            raise UsageError(f"{row.name} changes the tokens, which with --init-from are the stored model's.")
        corpus, data_hash = self._corpus_for(data)
        if METRICS[self.metric].by_token and corpus.target.tokens != self.corpus.target.tokens:
            raise UsageError(
                f"{row.name} has other target tokens, so its {METRICS[self.metric].label} cannot be "
                "compared with the others'. Choose another --metric."
            )
        sources, targets = corpus.train_ids
        config = ModelConfig(
            row.variant, self.model, corpus.source, corpus.target, *length_limits(sources, targets)
        )
        machine = self.hardware.kind, self.threads, self.hardware.ranks, self.hardware.remote
        train, defaults = replace(self.train, metric=self.metric), preset_defaults(row.variant, self.fixed)
        job = Job(config, train, sources, targets, corpus.splits["valid"], data_hash, *machine)
        job = with_settings(job, (*defaults.items(), *row.changes))
        job = replace(job, settings=self._precise(job.settings), name=row.name, initial=self.initial)
        tuned = {name: values for name, values in self.tuned.items() if name not in changes}
        combinations = tuple(grid(tuned)) if tuned else ()
        for point in combinations or [()]:
            sizing.check_size(with_settings(job, point).config)
        tunes_rate = job.settings.learning_rate is None and "learning_rate" not in tuned
        return PlannedRow(row, job, Search.of(job, tunes_rate, combinations), defaults)

    def settings(self) -> dict[str, Any]:
        return asdict(self.data) | asdict(self.model) | asdict(self.train) | asdict(self.run)

    def identity(self) -> dict[str, Any]:
        return {
            "data": self._corpus_for(self.data)[1],
            "toolkit": TOOLKIT,
            **asdict(self.model),
            **asdict(replace(self.train, metric=self.metric)),
            "init_from": self.initial and self.initial.digest,
            "ranks": self.hardware.ranks,
            "threads": self.threads,
            "match_parameters": self.run.match_parameters,
            "device": self.hardware.kind,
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


def _inheritance(planned: PlannedRow, initial: InitialModel) -> list[str]:
    """What is to be said of a row that is not the stored model's own."""
    config, stored = planned.job.config, initial.config.variant
    share = initial.share_of(config)
    if share == 1 and config.variant.plugins == stored.plugins:
        return []
    return [
        f"{planned.row.name} takes {share:.0%} of its weights from the stored model, which is {stored.name}."
    ]


def _as_defaults(settings: Mapping[str, Any], rows: Sequence[PlannedRow]) -> tuple[str, ...]:
    """The run's settings that gave way to a preset. In a repeat of the run, they must do so again."""
    names = sorted({name for planned in rows for name in planned.defaults})
    return tuple(f"{name}={settings[name]}" for name in names if settings[name] is not None)


def make_plan(given: Mapping[str, Any], hardware: Hardware, in_suite: bool = False) -> Plan:
    """In a suite, rows keep the same names whatever each data set's defaults are."""
    planner = _Planner(given, hardware)
    settings = planner.settings()
    rows = make_rows(planner.run, {} if in_suite else settings | {"beam": planner.run.beam[0]}, planner.fixed)
    sound, failures, cautions = [], [], []
    every = list(map(planner.row, rows))
    settings["defaults"] = _as_defaults(settings, every)
    for planned in every:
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
    if initial := planner.initial:
        cautions += [note for planned in sound for note in _inheritance(planned, initial)]
        if initial.trained_on() is None:
            cautions.append(
                "The model for --init-from is not inside its run: it may have seen the test pairs."
            )
    return Plan(
        corpus=planner.corpus,
        settings=settings,
        run=planner.run,
        hardware=hardware,
        identity=planner.identity(),
        baseline=rows[0].name,
        rows=sound,
        failures=failures,
        cautions=list(dict.fromkeys(cautions)),
        metric=planner.metric,
        plugin_metrics=planner.plugin_metrics(),
        task=planner.task,
        initial=initial,
    )

"""The time phase: for each seed, rows take turns at decoding and at training, with nothing else running."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from s2sbench.data import splits
from s2sbench.data.batches import Indices
from s2sbench.data.tokenizers import Tokenizer
from s2sbench.data.vocabulary import Vocabulary
from s2sbench.decoding.loading import make_translator, open_member
from s2sbench.decoding.members import Member
from s2sbench.decoding.translator import Translator
from s2sbench.executors.base import Report, use_threads
from s2sbench.experiment.job import Job
from s2sbench.experiment.scoring import ScoringSetup
from s2sbench.measure.spacing import midpoints, thinned
from s2sbench.measure.statistics import geometric_interval
from s2sbench.measure.timing import race
from s2sbench.models.seq2seq import build_model, weights_of
from s2sbench.plugins.variant import Variant
from s2sbench.settings import DEFAULT_BATCH, ModelSettings
from s2sbench.store.models import ModelConfig
from s2sbench.store.records import Best, DecodingSpeed, Interval
from s2sbench.store.rows import TrainedRow

_ROUNDS = 9  # Over all seeds, with at least two for each.
_SENTENCES, _REFERENCE_SENTENCES = 512, 128
_STEPS = 4
_MOST_PARAMETERS = 300_000_000  # That are in training at once.


@dataclass(frozen=True)
class Steps:
    """A few of a job's training steps, to be timed: the same ones at each call."""

    run: Callable[[], object]
    sentences: int
    tokens: int

    @classmethod
    def of(cls, job: Job, batches: Sequence[Indices], device: str) -> "Steps":
        step = job.training_step(device)
        step.model.train()
        step.gradients.set_progress(0.5)
        sentences = sum(map(len, batches))
        tokens = sentences + sum(int(job.targets.lengths[rows].sum()) for rows in batches)
        # At a rate of 0 a step does all its work, and no number of them can make the model diverge.
        return cls(lambda: [step(rows, 0.0) for rows in batches], sentences, tokens)


def _typical_batches(job: Job) -> list[Indices]:
    """Evenly spaced among an epoch's, from short to long."""
    sizes = job.sizes()
    batches = sorted(job.first_epoch(), key=lambda rows: sizes[rows].sum())
    return midpoints(batches, _STEPS)


def _reference(backend: str, device: str, threads: int) -> partial[Any]:
    """A workload that never changes. Speeds relative to it carry over between machines of a kind."""
    vocabulary = Vocabulary(Tokenizer(), [str(i) for i in range(996)])
    config = ModelConfig(Variant(), ModelSettings(embed=128, hidden=128), vocabulary, vocabulary, 8)
    torch.manual_seed(0)
    translator = make_translator(
        [Member(config, weights_of(build_model(config)), list)], backend, device, "fp32", threads
    )
    ids = np.random.default_rng(0).integers(4, 1000, (_REFERENCE_SENTENCES, 8)).tolist()
    return partial(translator.search, ids, beam=4, min_len=8)


@dataclass
class _Rates:
    """One row's or ensemble's sentences a second, in each round."""

    by_beam: dict[int, list[float]] = field(default_factory=lambda: defaultdict(list))
    against_baseline: list[float] = field(default_factory=list)
    against_reference: list[float] = field(default_factory=list)
    precisions: set[str] = field(default_factory=set)
    backends: set[str] = field(default_factory=set)
    note: str = ""
    refusal: str = ""

    def record(self) -> DecodingSpeed:
        by_beam = {str(beam): geometric_interval(rates) for beam, rates in self.by_beam.items()}
        speed, backend = next(iter(by_beam.values())), " and ".join(sorted(self.backends))
        record = DecodingSpeed(
            sentences_per_second=speed,
            against_baseline=geometric_interval(self.against_baseline),
            against_reference=geometric_interval(self.against_reference),
            by_beam=by_beam,
            precision=" and ".join(sorted(self.precisions)),
            note=self.note,
            backend=backend,
            best=Best(backend=backend, sentences_per_second=speed),
        )
        if self.refusal:
            record["refusal"] = self.refusal
        return record


Contender = tuple[str, bool]  # A row's name, and whether this is its ensemble.


@dataclass
class _Entry:
    row: TrainedRow
    members: list[Member]
    fastest: Translator
    beams: Sequence[int]


@dataclass
class Speeds:
    method: dict[str, Any]
    decoding: dict[Contender, DecodingSpeed]
    training: dict[str, Interval]


@dataclass
class Timing:
    """A task that gives the rows' speeds.

    Each decodes on its fastest backend. Where the baseline's is another, their ratio is taken on eager.
    """

    setup: ScoringSetup
    rows: list[TrainedRow]
    baseline: str
    jobs: dict[str, Job]  # Of the rows whose training is to be timed.
    parameters: dict[str, int]
    threads: int
    path: str = ""

    def _contenders(self, turn: int) -> Iterator[tuple[Contender, TrainedRow, list[Member]]]:
        for row in self.rows:
            paths = [self.setup.run_folder / path for path in row.models.values()]
            yield (row.name, False), row, [open_member(paths[turn % len(paths)], self.setup.plugins)]
            if self.setup.settings.ensemble and len(paths) > 1:
                yield (row.name, True), row, [open_member(path, self.setup.plugins) for path in paths]

    def _entries(self, turn: int) -> dict[Contender, _Entry]:
        return {
            who: _Entry(row, members, self._translator(members, "auto"), self.setup.settings_of(row).beam)
            for who, row, members in self._contenders(turn)
        }

    def _translator(self, members: list[Member], backend: str) -> Translator:
        return make_translator(members, backend, self.device, threads=self.threads)

    def _work(self, translator: Translator, row: TrainedRow, beam: int) -> partial[Any]:
        options: dict[str, Any] = self.setup.search_options(row) | {"beam": beam}
        return partial(translator.search, translator.source_ids(self.sources), **options)

    def _time_decoding(
        self, turn: int, rates: dict[Contender, _Rates], reference: Callable[[str], partial[Any]]
    ) -> None:
        entries, baseline = self._entries(turn), (self.baseline, False)
        backends = {who: entry.fastest.backend for who, entry in entries.items()}
        # Keys are a reference's backend, or else a contender with its backend and beam.
        contenders: dict[Any, Any] = {backend: reference(backend) for backend in backends.values()}
        ratios = {}
        for who, entry in entries.items():
            for beam in entry.beams:
                contenders[who, backends[who], beam] = self._work(entry.fastest, entry.row, beam)
            pair = who, baseline if baseline in entries else who
            shared = backends[who] if backends[who] == backends[pair[1]] else "eager"
            ratios[who] = [(each, shared, entries[each].beams[0]) for each in pair]
        for who, backend, beam in dict.fromkeys(key for keys in ratios.values() for key in keys):
            if backend != backends[who]:
                slower = self._translator(entries[who].members, backend)
                contenders[who, backend, beam] = self._work(slower, entries[who].row, beam)
        seconds = {key: np.array(times) for key, times in race(contenders, self.rounds).items()}
        for who, entry in entries.items():
            own, backend = rates.setdefault(who, _Rates()), backends[who]
            for beam in dict.fromkeys(entry.beams):
                own.by_beam[beam].extend(len(self.sources) / seconds[who, backend, beam])
            own.against_baseline.extend(seconds[ratios[who][1]] / seconds[ratios[who][0]])
            against_reference = seconds[backend] / seconds[who, backend, entry.beams[0]]
            own.against_reference.extend(against_reference * len(self.sources) / _REFERENCE_SENTENCES)
            own.precisions.add(entry.fastest.precision)
            own.backends.add(backend)
            own.note = entry.fastest.engine.note or own.note
            own.refusal = next((member.refusal for member in entry.members if member.refusal), own.refusal)

    def _groups(self) -> list[list[str]]:
        """As many rows are timed together as memory is sure to hold."""
        groups: list[list[str]] = []
        for name in self.jobs:
            if not groups or sum(self.parameters[each] for each in [*groups[-1], name]) > _MOST_PARAMETERS:
                groups.append([])
            groups[-1].append(name)
        return groups

    def _time_training(self, names: list[str], turn: int, rates: dict[str, list[float]]) -> None:
        jobs = {name: replace(self.jobs[name], seed=self.jobs[name].seed + turn) for name in names}
        steps = {name: Steps.of(job, _typical_batches(job), self.device) for name, job in jobs.items()}
        for name, seconds in race({name: each.run for name, each in steps.items()}, self.rounds).items():
            rates[name].extend(steps[name].tokens / np.array(seconds))

    def run(self, directory: Path, device: str, report: Report) -> Speeds:
        use_threads(self.threads, device)
        sources = list(splits.references(self.setup.pairs))
        self.device, self.sources = device, thinned(sources, _SENTENCES)
        turns = max(len(row.models) for row in self.rows)
        self.rounds = max(2, -(-_ROUNDS // turns))
        reference = cache(partial(_reference, device=device, threads=self.threads))
        decoding: dict[Contender, _Rates] = {}
        training: dict[str, list[float]] = defaultdict(list)
        for turn in range(turns):
            self._time_decoding(turn, decoding, reference)
        for turn in range(turns):
            for names in self._groups():
                self._time_training(names, turn, training)
        backend = "native" if any("native" in rates.backends for rates in decoding.values()) else "eager"
        method = {"backend": backend, "device": device.partition(":")[0], "threads": self.threads}
        method |= {"beam": self.setup.settings.beam[0], "batch_size": DEFAULT_BATCH}
        method |= {"sentences": len(self.sources), "rounds": self.rounds * turns}
        return Speeds(
            method,
            {who: rates.record() for who, rates in decoding.items()},
            {name: geometric_interval(rates) for name, rates in training.items()},
        )

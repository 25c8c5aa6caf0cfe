"""The time phase: for each seed, rows take turns at decoding and at training, with nothing else running."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from s2sbench.data import splits
from s2sbench.data.batches import Indices
from s2sbench.data.tokenizers import Tokenizer
from s2sbench.data.vocabulary import Vocabulary
from s2sbench.decoding.loading import Member, make_translator, open_member, program_of
from s2sbench.decoding.translator import Translator
from s2sbench.executors.base import Report, use_threads
from s2sbench.experiment.job import Job
from s2sbench.experiment.scoring import Assignment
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
    return [batches[len(batches) * (2 * i + 1) // (2 * _STEPS)] for i in range(_STEPS)]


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
    best: list[float] = field(default_factory=list)
    against_baseline: list[float] = field(default_factory=list)
    against_reference: list[float] = field(default_factory=list)
    precisions: set[str] = field(default_factory=set)
    backend: str = ""  # Its best.
    note: str = ""

    def record(self) -> DecodingSpeed:
        by_beam = {str(beam): geometric_interval(rates) for beam, rates in self.by_beam.items()}
        return DecodingSpeed(
            sentences_per_second=next(iter(by_beam.values())),
            against_baseline=geometric_interval(self.against_baseline),
            against_reference=geometric_interval(self.against_reference),
            by_beam=by_beam,
            precision=" and ".join(sorted(self.precisions)),
            note=self.note,
            best=Best(backend=self.backend, sentences_per_second=geometric_interval(self.best)),
        )


Contestant = tuple[str, bool]  # A row's name, and whether this is its ensemble.


@dataclass
class Speeds:
    method: dict[str, Any]
    decoding: dict[Contestant, DecodingSpeed]
    training: dict[str, Interval]


@dataclass
class Timing:
    """A task that gives the rows' speeds. Decoding is on the fastest backend that they share."""

    assignment: Assignment
    rows: list[TrainedRow]
    baseline: str
    jobs: dict[str, Job]  # Of the rows whose training is to be timed.
    parameters: dict[str, int]
    threads: int
    path: str = ""

    def _contestants(self, turn: int) -> Iterator[tuple[Contestant, TrainedRow, list[Member]]]:
        for row in self.rows:
            paths = [self.assignment.run_folder / path for path in row.models.values()]
            yield (row.name, False), row, [open_member(paths[turn % len(paths)], self.assignment.plugins)]
            if self.assignment.settings.ensemble and len(paths) > 1:
                yield (row.name, True), row, [open_member(path, self.assignment.plugins) for path in paths]

    def _race_decoding(self, turn: int, rates: dict[Contestant, _Rates], reference: partial[Any]) -> None:
        def work(translator: Translator, row: TrainedRow, beam: int) -> partial[Any]:
            options = self.assignment.search_options(row) | {"beam": beam}
            return partial(translator.search, translator.source_ids(self.sources), **options)

        contenders: dict[Any, Any] = {"reference": reference}
        entered = {}
        for who, row, members in self._contestants(turn):
            best = shared = make_translator(members, "auto", self.device, threads=self.threads)
            beams = self.assignment.settings_of(row).beam
            if best.backend != self.backend:
                shared = make_translator(members, self.backend, self.device, threads=self.threads)
                contenders[who, "best"] = work(best, row, beams[0])
            contenders |= {(who, beam): work(shared, row, beam) for beam in beams}
            entered[who] = beams, best, shared
        found = {
            key: len(self.sources) / np.array(times) for key, times in race(contenders, self.rounds).items()
        }
        main = {who: found[who, beams[0]] for who, (beams, _, _) in entered.items()}
        for who, (beams, best, shared) in entered.items():
            own = rates.setdefault(who, _Rates())
            for beam in dict.fromkeys(beams):
                own.by_beam[beam].extend(found[who, beam])
            own.best.extend(found.get((who, "best"), main[who]))
            own.against_baseline.extend(main[who] / main.get((self.baseline, False), main[who]))
            own.against_reference.extend(
                main[who] / found["reference"] * len(self.sources) / _REFERENCE_SENTENCES
            )
            own.precisions.add(shared.precision)
            own.backend, own.note = best.backend, shared.engine.note or own.note

    def _heats(self) -> list[list[str]]:
        """As many rows race together as memory is sure to hold."""
        heats: list[list[str]] = []
        for name in self.jobs:
            if not heats or sum(self.parameters[each] for each in [*heats[-1], name]) > _MOST_PARAMETERS:
                heats.append([])
            heats[-1].append(name)
        return heats

    def _race_training(self, names: list[str], turn: int, rates: dict[str, list[float]]) -> None:
        jobs = {name: replace(self.jobs[name], seed=self.jobs[name].seed + turn) for name in names}
        steps = {name: Steps.of(job, _typical_batches(job), self.device) for name, job in jobs.items()}
        for name, seconds in race({name: each.run for name, each in steps.items()}, self.rounds).items():
            rates[name].extend(steps[name].tokens / np.array(seconds))

    def run(self, directory: Path, device: str, report: Report) -> Speeds:
        use_threads(self.threads, device)
        sources = list(splits.references(self.assignment.pairs))
        self.device, self.sources = device, sources[:: -(-len(sources) // _SENTENCES)]
        turns = max(len(row.models) for row in self.rows)
        self.rounds = max(2, -(-_ROUNDS // turns))
        compiles = device == "cpu" and all(program_of(members[0]) for _, _, members in self._contestants(0))
        self.backend = "native" if compiles else "eager"
        reference = _reference(self.backend, device, self.threads)
        decoding: dict[Contestant, _Rates] = {}
        training: dict[str, list[float]] = defaultdict(list)
        for turn in range(turns):
            self._race_decoding(turn, decoding, reference)
        for turn in range(turns):
            for names in self._heats():
                self._race_training(names, turn, training)
        method = {"backend": self.backend, "device": device.partition(":")[0], "threads": self.threads}
        method |= {"beam": self.assignment.settings.beam[0], "batch_size": DEFAULT_BATCH}
        method |= {"sentences": len(self.sources), "rounds": self.rounds * turns}
        return Speeds(
            method,
            {who: rates.record() for who, rates in decoding.items()},
            {name: geometric_interval(rates) for name, rates in training.items()},
        )

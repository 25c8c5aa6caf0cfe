"""What the pytest fixtures hand out."""

import itertools
import statistics
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import torch

from s2sbench import machine
from s2sbench import settings as options
from s2sbench.data import corpus
from s2sbench.data.batches import epoch_batches
from s2sbench.data.pairs import Pair, Reading
from s2sbench.decoding.loading import Location, Member, make_translator, open_member
from s2sbench.errors import UsageError
from s2sbench.harness.experiment import read_test_pairs, train
from s2sbench.harness.job import Job
from s2sbench.harness.plan import make_plan
from s2sbench.harness.progress import Display
from s2sbench.harness.scoring import flops_on
from s2sbench.measure.accuracy import References, scores
from s2sbench.measure.forced import forced_statistics
from s2sbench.measure.timing import seconds_of, warm_up
from s2sbench.model.seq2seq import restore_model
from s2sbench.plugins.variant import parse_plugins
from s2sbench.report.terminal import make_console, table
from s2sbench.report.wording import compact, figure
from s2sbench.store import runs
from s2sbench.store.held_out import read_held_out

_LOAD_OPTIONS = ("backend", "device", "precision", "threads")
_CACHE_PATIENCE = 24 * 3600  # Another pytest process may be training the same model.


@dataclass
class Subject:
    """A model, and the pairs that it is measured on."""

    path: Path
    pairs: list[Pair]
    member: Member = field(repr=False)
    job: Job | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        if self.member.module is None:
            self.member.module = restore_model(self.member.config, self.member.weights)


@dataclass(frozen=True)
class Measurement:
    variant: str
    backend: str
    metrics: dict[str, float]
    flops: dict[str, float]
    sentences_per_second: float
    tokens_per_second: float


@dataclass
class Nursery:
    """Trains into run folders, which know by their hashes what is still good."""

    folder: Path
    _known: dict[str, Subject] = field(default_factory=dict)

    def __call__(self, variant: str = "baseline", **settings: Any) -> Subject:
        given = options.given(settings | {"variants": [variant], "seeds": 1})
        if (key := repr(sorted(given.items()))) not in self._known:
            plan = make_plan(given)
            plan.run = replace(plan.run, out=self.folder / plan.folder.name)
            with runs.claimed(plan.folder, plan.identity, _CACHE_PATIENCE) as lock:
                _, failures = train(plan, Display(quiet=True), lock)
            if failures:
                raise UsageError(f"{variant} failed: {failures[0]['error']}")
            job = plan.jobs[-1]
            member = open_member(plan.folder / job.path, job.config.variant.plugins)
            self._known[key] = Subject(
                plan.folder / job.path, plan.corpus.splits[plan.run.evaluate_on], member, job
            )
        return self._known[key]


def open_subject(
    path: Location, pairs: Sequence[Pair] = (), plugins: Sequence[str] = (), **data: Any
) -> Subject:
    """Measured on `pairs`, or on the file that `test=` names, or else on the test split of its run."""
    member, run = open_member(path, parse_plugins(plugins)), Path(path).resolve().parent.parent
    if pairs:
        sides = member.config.source.tokenizer, member.config.target.tokenizer
        return Subject(Path(path), corpus.clean(Reading("pairs", list(pairs)), *sides, []), member)
    if found := read_test_pairs(options.build(options.DataSettings, options.given(data)), member.config, []):
        return Subject(Path(path), found[1], member)
    if not (run / runs.EXPERIMENT).exists():
        raise UsageError(f"{path} is not inside a run, so give test=FILE or pairs=[…] to measure it on.")
    return Subject(Path(path), read_held_out(run, "test"), member)


@dataclass
class Benchmark:
    benchmark: Any
    record: Callable[[Measurement], None]

    def _time(self, work: Callable[[], object]) -> float:
        """The median seconds of a call, warmed up and synchronised."""
        warm_up(work)
        seconds: list[float] = []
        self.benchmark(lambda: seconds.append(seconds_of(work)))
        return statistics.median(seconds)

    def _report(
        self, subject: Subject, backend: str, metrics: dict[str, float], rates: tuple[float, float]
    ) -> Measurement:
        flops = flops_on(subject.member, subject.pairs)
        measurement = Measurement(subject.member.config.variant.name, backend, metrics, flops, *rates)
        self.benchmark.extra_info.update(asdict(measurement))
        self.record(measurement)
        return measurement

    def decode(self, subject: Subject, **settings: Any) -> Measurement:
        """Searches the distinct sources. `settings` are those of `s2sbench.load` and of `search`."""
        member, target = subject.member, subject.member.config.target
        translator = make_translator(
            [member], **{name: settings.pop(name) for name in _LOAD_OPTIONS if name in settings}
        )
        references = References(subject.pairs, target.tokenizer)
        ids = translator.source_ids(references.sources)
        seconds = self._time(lambda: translator.search(ids, **settings))
        found = [best[0] for best in translator.search(ids, **settings)]
        judged = references.statistics([target.decode(best.ids) for best in found]) | forced_statistics(
            [member], references
        )
        tokens = sum(len(best.ids) + (not best.truncated) for best in found)
        return self._report(
            subject, translator.backend, scores(judged), (len(ids) / seconds, tokens / seconds)
        )

    def train(self, subject: Subject, steps: int = 10, device: str = "auto") -> Measurement:
        """Times the first `steps` batches on a fresh copy of the model; the cached one is untouched."""
        if (job := subject.job) is None:
            raise UsageError("training can be timed only for a model from s2s_model, which knows its data.")
        settings = job.settings
        batches = epoch_batches(job.sizes(), settings.batch_size, settings.bucket, job.seed, 0)
        batches = list(itertools.islice(itertools.cycle(batches), steps))
        threads = torch.get_num_threads()
        try:
            with torch.random.fork_rng(devices=[]):
                stepper = job.stepper(machine.resolve_device(device))
                seconds = self._time(lambda: [stepper(rows, settings.learning_rate) for rows in batches])
        finally:
            torch.set_num_threads(threads)
        sentences = sum(map(len, batches))
        tokens = sentences + sum(int(job.targets.lengths[rows].sum()) for rows in batches)
        metrics = scores(
            forced_statistics([subject.member], References(subject.pairs, job.config.target.tokenizer))
        )
        return self._report(subject, "training", metrics, (sentences / seconds, tokens / seconds))


def summary(measured: Sequence[tuple[str, Measurement]]) -> str:
    rows = [
        [
            name,
            m.backend,
            *(
                figure(key, m.metrics[key]) if key in m.metrics else ""
                for key in ("exact_match", "token_accuracy", "bleu")
            ),
            *map(compact, (m.flops["per_sentence"], m.sentences_per_second, m.tokens_per_second)),
        ]
        for name, m in measured
    ]
    console = make_console()
    with console.capture() as captured:
        console.print(
            table(
                [
                    "test",
                    "backend",
                    "exact\n%",
                    "token\n%",
                    "BLEU",
                    "FLOPs\n/sent.",
                    "sent.\n/s",
                    "tokens\n/s",
                ],
                rows,
                2,
            )
        )
    return captured.get()

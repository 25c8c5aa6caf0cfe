"""What the s2s_benchmark fixture times and reports."""

import itertools
import statistics
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from s2sbench import machine
from s2sbench.decoding.backend import tokens_emitted
from s2sbench.decoding.loading import make_translator
from s2sbench.errors import UsageError
from s2sbench.executors.base import torch_state_kept
from s2sbench.experiment.timing import Steps
from s2sbench.measure.accuracy import References, scores
from s2sbench.measure.flops import flops_on
from s2sbench.measure.forced import forced_statistics
from s2sbench.measure.quality import decode
from s2sbench.measure.timing import seconds_of, steady, warm_up
from s2sbench.report.terminal import make_console, table
from s2sbench.report.wording import compact, figure
from s2sbench.testing.subjects import Subject

_LOAD_OPTIONS = ("backend", "device", "precision", "threads")


@dataclass(frozen=True)
class Measurement:
    variant: str
    backend: str
    metrics: dict[str, float]
    flops: dict[str, float]
    sentences_per_second: float
    tokens_per_second: float


@dataclass
class Benchmark:
    benchmark: Any
    record: Callable[[Measurement], None]

    def _time(self, work: Callable[[], object]) -> float:
        """The median seconds of a call, warmed up and synchronised."""
        warm_up(work)
        seconds: list[float] = []
        with steady():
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
        decoded = decode(translator, references, **settings)
        judged = decoded.statistics | forced_statistics([member], references)
        tokens = sum(tokens_emitted(best[0]) for best in translator.search(ids, **settings))
        return self._report(
            subject, translator.backend, scores(judged), (len(ids) / seconds, tokens / seconds)
        )

    def train(self, subject: Subject, steps: int = 10, device: str = "auto") -> Measurement:
        """Times the first `steps` batches on a fresh copy of the model; the cached one is untouched."""
        if (job := subject.job) is None:
            raise UsageError("training can be timed only for a model from s2s_model, which knows its data.")
        batches = list(itertools.islice(itertools.cycle(job.first_epoch()), steps))
        with torch_state_kept():
            work = Steps.of(job, batches, machine.resolve_device(device))
            seconds = self._time(work.run)
        metrics = scores(
            forced_statistics([subject.member], References(subject.pairs, job.config.target.tokenizer))
        )
        return self._report(subject, "training", metrics, (work.sentences / seconds, work.tokens / seconds))


def _row(test: str, measured: Measurement) -> list[str]:
    metrics = measured.metrics
    accuracy = [
        figure(key, metrics[key]) if key in metrics else ""
        for key in ("exact_match", "token_accuracy", "bleu")
    ]
    costs = measured.flops["per_sentence"], measured.sentences_per_second, measured.tokens_per_second
    return [test, measured.backend, *accuracy, *map(compact, costs)]


def summary(measured: Sequence[tuple[str, Measurement]]) -> str:
    header = ["test", "backend", "exact\n%", "token\n%", "BLEU", "FLOPs\n/sent.", "sent.\n/s", "tokens\n/s"]
    console = make_console()
    with console.capture() as captured:
        console.print(table(header, itertools.starmap(_row, measured), 2))
    return captured.get()

"""A job trains one variant with one seed, and leaves a model directory."""

import hashlib
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

import torch
from torch import distributed

from s2sbench.data.batches import Indices, Sentences, epoch_batches
from s2sbench.data.corpus import digest
from s2sbench.data.pairs import Pair
from s2sbench.decoding.loading import make_translator, open_member, store_program
from s2sbench.decoding.members import Member
from s2sbench.decoding.translator import Translator
from s2sbench.errors import UsageError
from s2sbench.executors.base import Report, use_threads
from s2sbench.experiment.initial import InitialModel
from s2sbench.measure.accuracy import References, scores
from s2sbench.measure.learning import CURVE_POINTS
from s2sbench.measure.quality import check_reproduces, decode, forced_scores, scores_alike
from s2sbench.measure.spacing import thinned
from s2sbench.models.seq2seq import build_model, restore_model, weights_of
from s2sbench.settings import TrainSettings
from s2sbench.store import files, programs
from s2sbench.store.metrics import FORCED_METRICS, METRICS, code_of
from s2sbench.store.models import ModelConfig, save_model
from s2sbench.store.records import Training
from s2sbench.store.runs import CHECKPOINT, RECORD, is_trained
from s2sbench.training.averaging import Average
from s2sbench.training.captured import gradients_for
from s2sbench.training.checkpoint import History
from s2sbench.training.distributed import DistributedGradients, from_first_rank
from s2sbench.training.gradients import Gradients
from s2sbench.training.step import TrainingStep
from s2sbench.training.trainer import Trainer

#: Sources. Twenty validations on many more would take as long as the training, and tell little more.
MOST_VALIDATED = 3000
#: The toolkit's code that decides a model's weights.
_TRAINING_CODE = (
    "training/*.py",
    "models/*.py",
    "plugins/*.py",
    "graphs/*.py",
    "data/batches.py",
    "experiment/job.py",
    "experiment/initial.py",
)


def _hash_training_code() -> str:
    package = Path(__file__).parents[1]
    paths = sorted(path for pattern in _TRAINING_CODE for path in package.glob(pattern))
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()


TOOLKIT = _hash_training_code()  # As this process imported it.


@dataclass(frozen=True)
class Job:
    config: ModelConfig
    settings: TrainSettings
    sources: Sentences
    targets: Sentences
    valid: list[Pair]
    data: str  # The hash of the pairs and vocabularies.
    device: str  # Its kind: cpu or cuda.
    threads: int
    ranks: int = 1
    remote: bool = False
    seed: int = 0
    is_trial: bool = False  # A trial leaves only its record.
    name: str = ""
    path: str = ""
    initial: InitialModel | None = None
    toolkit: str = TOOLKIT

    @property
    def key(self) -> str:
        """Of everything that decides its weights."""
        model = [self.config.variant.to_json(), asdict(self.config.settings), self.config.max_len]
        machine = [self.device, self.threads, self.ranks]
        training = [
            asdict(self.settings),
            code_of(self.settings.metric),
            self.initial and self.initial.digest,
        ]
        return digest([self.toolkit, self.data, model, training, machine, self.seed])

    def is_done(self, directory: Path) -> bool:
        return (directory / RECORD).exists() if self.is_trial else is_trained(directory)

    def training_step(self, device: str, kind: Callable[..., Gradients] = gradients_for) -> TrainingStep:
        """With the model as its seed starts it. Sets torch's threads, device and random state."""
        use_threads(self.threads, device)
        torch.manual_seed(self.seed)
        sources = Sentences(map(self.config.variant.transform(), self.sources))
        model, loss = build_model(self.config).to(device), self.config.variant.loss
        step = TrainingStep(kind(model, sources, self.targets, self.settings, loss and loss.bound()))
        if self.initial:  # Only now, since the optimiser's rates follow the size of fresh weights.
            self.initial.load_into(model, self.config)
            step.average = Average(step.parameters, self.settings.average)
        return step

    def sizes(self) -> Indices:
        return self.targets.lengths * (self.sources.lengths.max() + 1) + self.sources.lengths

    def first_epoch(self) -> list[Indices]:
        return epoch_batches(self.sizes(), self.settings.batch_size, self.settings.bucket, self.seed, 0)

    def references(self) -> References:
        """What it is validated on: of a large split, evenly spaced sources with all their targets."""
        kept = set(thinned(list(dict(self.valid)), MOST_VALIDATED))
        return References([pair for pair in self.valid if pair[0] in kept], self.config.target.tokenizer)

    def _translator(self, member: Member, device: str) -> Translator:
        """The program of the last validation reads the new weights, and serves again if it still agrees.

        It may not, where a plugin caches a function of its weights.
        """
        make = partial(make_translator, [member], "auto", device, "fp32", self.threads)
        if member.program and not member.program.holds_weights:
            translator = make()
            if scores_alike(translator, member, self.valid):
                return translator
        member.program = None
        return make()

    def _validate(self, step: TrainingStep, member: Member, references: References) -> dict[str, float]:
        metric, member.weights = self.settings.metric, weights_of(step.model)
        found = forced_scores([member], references)
        if metric not in FORCED_METRICS:
            translator = self._translator(member, str(step.device))
            found |= scores(decode(translator, references, [metric], beam=1, batch_size=256).statistics)
        return found | {"merit": METRICS[metric].sign * found[metric]}

    def _report(self, report: Report, share: float, history: History) -> None:
        scale, status = METRICS[self.settings.metric], ""
        if ends := [point for point in history.curve if point["epoch"] % 1 == 0 or share == 1]:
            score = ends[-1][self.settings.metric] * scale.factor
            status = f"epoch {ends[-1]['epoch']:.3g}: {scale.label} {score:.1f}"
        report(share, status)

    def trainer(self, step: TrainingStep, directory: Path, report: Report, leads: bool = True) -> Trainer:
        references = self.references()
        member = Member(self.config, {}, self.config.variant.transform(), step.model)

        def validate() -> dict[str, float]:
            point = self._validate(step, member, references) if leads else {}
            return from_first_rank(point) if self.ranks > 1 else point

        points = 1 if self.is_trial else CURVE_POINTS
        progress = partial(self._report, report)
        return Trainer(
            step, self.sizes(), self.seed, points, validate, progress, directory / CHECKPOINT, self.key, leads
        )

    def _store(self, step: TrainingStep, directory: Path, loss: float) -> None:
        (directory / programs.FILE).unlink(missing_ok=True)  # Of an attempt that was cut short.
        save_model(directory, self.config, weights_of(step.model))
        member = open_member(directory, self.config.variant.plugins)
        member.module = restore_model(member.config, member.weights).to(step.device)
        check_reproduces(member, self.references(), loss)
        store_program(member, directory)

    def _finish(self, step: TrainingStep, history: History, directory: Path) -> None:
        """The record comes last: it marks the job as done."""
        assert history.best is not None
        best = history.curve[history.best]
        if not self.is_trial:
            self._store(step, directory, best["loss"])
        record = Training(
            seconds=history.seconds,
            tokens_per_second=history.tokens / history.seconds,
            precision=self.settings.train_precision,
            device=step.device.type,
            threads=self.threads,
            note=step.gradients.note,
            remote=self.remote,
            best_epoch=best["epoch"],
            curve=[{k: v for k, v in point.items() if k != "merit"} for point in history.curve],
        )
        files.write_json(directory / RECORD, {"key": self.key, "train": record})
        (directory / CHECKPOINT).unlink(missing_ok=True)

    def run(self, directory: Path, device: str, report: Report) -> None:
        if self.toolkit != TOOLKIT:
            raise UsageError(
                "s2sbench's own code differs between the process that planned this job and the one that "
                "runs it. Start Python again, and install one version on all nodes"
            )
        step = self.training_step(device, DistributedGradients if self.ranks > 1 else gradients_for)
        leads = self.ranks == 1 or distributed.get_rank() == 0
        history = self.trainer(step, directory, report, leads).train()
        if leads:
            self._finish(step, history, directory)

"""A job trains one variant with one seed, and leaves a model directory."""

import math
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path

import torch

from s2sbench import __version__
from s2sbench.data.batches import Indices, Sentences
from s2sbench.data.corpus import digest
from s2sbench.data.pairs import Pair
from s2sbench.decoding.loading import Member, make_translator
from s2sbench.measure.accuracy import TEXT_METRICS, References, scores
from s2sbench.measure.forced import forced_statistics
from s2sbench.model.seq2seq import build_model, weights_of
from s2sbench.settings import TrainSettings
from s2sbench.store import files
from s2sbench.store.models import ModelConfig, save_model
from s2sbench.store.results import METRICS
from s2sbench.store.runs import model_path
from s2sbench.training.captured import gradients_for
from s2sbench.training.checkpoint import History
from s2sbench.training.gradients import Gradients
from s2sbench.training.step import TrainingStep
from s2sbench.training.trainer import Trainer

RECORD, CHECKPOINT = "training.json", "checkpoint.safetensors"

#: Takes the share of the job that is done, and the points of its curve so far.
Report = Callable[[float, list[dict[str, float]]], None]


@dataclass(frozen=True)
class Job:
    config: ModelConfig
    settings: TrainSettings
    seed: int
    threads: int
    experiment: str  # The hash of the data, settings, threads and precision.
    sources: Sentences
    targets: Sentences
    valid: list[Pair]
    remote: bool = False  # On a cluster's node, whose speed says nothing about another's.

    @property
    def name(self) -> str:
        return f"{self.config.variant.name} seed {self.seed}"

    @property
    def path(self) -> str:
        return model_path(self.config.variant.name, self.seed)

    @cached_property
    def key(self) -> str:
        return self.current_key()

    def current_key(self) -> str:
        """By the code that is installed here and now."""
        variant = self.config.variant
        code = [plugin.origin()["code"] for plugin in (*variant.transforms, variant.decoder)]
        return digest(
            [__version__, self.experiment, variant.name, code, asdict(self.config.settings), self.seed]
        )

    def is_done(self, directory: Path) -> bool:
        whole = all((directory / name).exists() for name in (RECORD, "model.safetensors", "config.json"))
        return whole and files.read_json(directory / RECORD)["key"] == self.key

    def stepper(self, device: str, kind: Callable[..., Gradients] = gradients_for) -> TrainingStep:
        """With the model as its seed starts it. Sets torch's threads, device and random state."""
        torch.set_num_threads(self.threads)
        if device.startswith("cuda:"):
            torch.cuda.set_device(device)
        torch.manual_seed(self.seed)
        sources = Sentences(map(self.config.variant.transform(), self.sources))
        return TrainingStep(kind(build_model(self.config).to(device), sources, self.targets, self.settings))

    def sizes(self) -> Indices:
        return self.targets.lengths * (self.sources.lengths.max() + 1) + self.sources.lengths

    def _validate(self, stepper: TrainingStep, references: References) -> dict[str, float]:
        metric = self.settings.metric
        member = Member(
            self.config, weights_of(stepper.model), self.config.variant.transform(), stepper.model
        )
        statistics = forced_statistics([member], references)
        if metric in TEXT_METRICS:
            translator = make_translator([member], "auto", str(stepper.device), "fp32", self.threads)
            outputs = translator.translate(references.sources, beam=1, batch_size=256)
            statistics |= references.statistics(outputs, [metric])
        found = scores(statistics)
        loss = math.log(found.pop("perplexity"))
        return found | {"loss": loss, "merit": METRICS[metric].sign * found[metric]}

    def trainer(self, stepper: TrainingStep, directory: Path, report: Report, writes: bool = True) -> Trainer:
        references = References(self.valid, self.config.target.tokenizer)
        return Trainer(
            stepper,
            self.sizes(),
            self.seed,
            lambda: self._validate(stepper, references),
            lambda share, history: report(share, history.curve),
            directory / CHECKPOINT,
            self.key,
            writes,
        )

    def clear(self, directory: Path) -> None:
        """Removes what an older model left, its record first."""
        for pattern in (RECORD, "config.json", "hypotheses*", "statistics*"):
            for stale in directory.glob(pattern):
                stale.unlink()

    def finish(self, stepper: TrainingStep, history: History, directory: Path) -> None:
        """The record comes last: it marks the job as done."""
        self.clear(directory)
        save_model(directory, self.config, weights_of(stepper.model))
        record = {
            "seconds": history.seconds,
            "tokens_per_second": history.tokens / history.seconds,
            "precision": self.settings.train_precision,
            "device": stepper.device.type,
            "threads": self.threads,
            "note": stepper.gradients.note,
            "remote": self.remote,
            "best_epoch": history.curve[history.best_epoch - 1]["epoch"],
            "curve": [{k: v for k, v in point.items() if k != "merit"} for point in history.curve],
        }
        files.write_json(directory / RECORD, {"key": self.key, "train": record})
        (directory / CHECKPOINT).unlink(missing_ok=True)

    def run(self, directory: Path, device: str, report: Report) -> None:
        stepper = self.stepper(device)
        self.finish(stepper, self.trainer(stepper, directory, report).train(), directory)

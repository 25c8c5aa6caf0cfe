"""The training loop: epochs, the schedule, the best epoch, early stopping and checkpoints."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch

from s2sbench.data.batches import Indices, epoch_batches
from s2sbench.settings import TrainSettings
from s2sbench.training.checkpoint import History, read_checkpoint, snapshot, write_checkpoint
from s2sbench.training.step import TrainingStep

_REPORT_SECONDS = 0.25
_CHECKPOINT_SECONDS = 300  # Within an epoch; each epoch's end is saved anyway.


class DivergedError(ArithmeticError):
    pass


def learning_rate(settings: TrainSettings, epochs_done: float) -> float:
    if settings.halve_after is None or epochs_done < settings.halve_after:
        return settings.learning_rate
    return settings.learning_rate * 0.5 ** (1 + math.floor(2 * (epochs_done - settings.halve_after)))


@dataclass
class Trainer:
    stepper: TrainingStep
    sizes: Indices  # What buckets sort by. It ignores transforms, so that variants share their batches.
    seed: int
    validate: Callable[[], dict[str, float]]  # Higher is better for its "merit".
    report: Callable[[float, History], None]  # Takes the share of training that is done.
    checkpoint: Path
    key: str
    writes: bool = True

    def __post_init__(self) -> None:
        self.settings = self.stepper.settings
        self.per_epoch = math.ceil(len(self.sizes) / self.settings.batch_size)
        self.steps = math.ceil(self.settings.epochs * self.per_epoch)
        self.history, self.best = read_checkpoint(self.checkpoint, self.key, self.stepper)
        self.stepper.gradients.recheck()

    def train(self) -> History:
        """Leaves the model with the weights of its best epoch."""
        history, patience = self.history, self.settings.patience or math.inf
        while history.step < self.steps and len(history.curve) - history.best_epoch < patience:
            self._run_epoch()
            with self.stepper.average.swapped_in():
                self._judge_epoch()
            self.stepper.gradients.recheck()
            if history.step < self.steps:
                self._save()
            self.report(history.step / self.steps, history)
        self.stepper.model.load_state_dict(self.best)
        return history

    def _run_epoch(self) -> None:
        history, settings = self.history, self.settings
        epoch, done = divmod(history.step, self.per_epoch)
        self.stepper.model.train()
        start = saved = time.perf_counter()
        total = torch.tensor(history.epoch_loss, dtype=torch.float64, device=self.stepper.device)
        batches = epoch_batches(self.sizes, settings.batch_size, settings.bucket, self.seed, epoch)
        batches = batches[done : done + self.steps - history.step]
        for i, rows in enumerate(batches, 1):
            total += self.stepper(rows, learning_rate(settings, history.step / self.per_epoch))
            history.step += 1
            self.stepper.average.update(history.step, last_of_epoch=i == len(batches))
            history.epoch_tokens += int(self.stepper.gradients.targets.lengths[rows].sum()) + len(rows)
            if i < len(batches) and time.perf_counter() - start < _REPORT_SECONDS:
                continue
            history.epoch_loss = total.item()  # Waits for a GPU.
            history.seconds += time.perf_counter() - start
            self.report(history.step / self.steps, history)
            if i < len(batches) and time.perf_counter() - saved > _CHECKPOINT_SECONDS:
                self._save()
                saved = time.perf_counter()
            start = time.perf_counter()

    def _judge_epoch(self) -> None:
        history = self.history
        finite = all(parameter.isfinite().all() for parameter in self.stepper.parameters)
        if not finite or not math.isfinite(history.epoch_loss):
            raise DivergedError(f"training diverged in epoch {len(history.curve) + 1}; lower --learning-rate")
        self.stepper.model.eval()
        scores = self.validate() | {"train_loss": history.epoch_loss / history.epoch_tokens}
        history.curve.append({"epoch": history.step / self.per_epoch} | scores)
        history.tokens += history.epoch_tokens
        history.epoch_loss, history.epoch_tokens = 0.0, 0
        # While the main metric stands still, as at zero, the lower loss wins.
        ranks = [(point["merit"], -point["loss"]) for point in history.curve]
        if not history.best_epoch or ranks[-1] > ranks[history.best_epoch - 1]:
            history.best_epoch, self.best = len(ranks), snapshot(self.stepper)

    def _save(self) -> None:
        if self.writes:
            write_checkpoint(self.checkpoint, self.key, self.stepper, self.history, self.best)

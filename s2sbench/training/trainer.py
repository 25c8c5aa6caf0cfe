"""The training loop: steps, validations, the best epoch, early stopping and checkpoints."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from s2sbench.data.batches import Indices, epoch_batches
from s2sbench.training.checkpoint import History, copy_weights, read_checkpoint, write_checkpoint
from s2sbench.training.divergence import explain
from s2sbench.training.schedule import Schedule
from s2sbench.training.step import TrainingStep

_REPORT_SECONDS = 0.25
_CHECKPOINT_SECONDS = 300  # Within an epoch; each epoch's end is saved anyway.


@dataclass
class Trainer:
    step: TrainingStep
    sizes: Indices  # What buckets sort by. It ignores transforms, so that variants share their batches.
    seed: int
    points: int  # The fewest that the validation curve is to have.
    validate: Callable[[], dict[str, float]]  # Higher is better for its "merit".
    report: Callable[[float, History], None]  # Takes the share of training that is done.
    checkpoint: Path
    key: str
    writes: bool = True

    def __post_init__(self) -> None:
        self.settings = self.step.settings
        self.schedule = Schedule(self.settings, len(self.sizes))
        self.history, self.best = read_checkpoint(self.checkpoint, self.key, self.step)
        self._batches = lru_cache(1)(self._epoch_batches)
        self._saved = time.monotonic()

    def train(self) -> History:
        """Leaves the model with the weights of its best epoch."""
        history = self.history
        for stop in self.schedule.validations(self.points):
            if stop <= history.step or self._out_of_patience():
                continue
            self._train_until(stop)
            with self.step.average.swapped_in():
                self._add_point()
            if stop < self.schedule.steps:
                self._save(at_once=self.schedule.ends_epoch(stop))
            self.report(stop / self.schedule.steps, history)
        self.step.model.load_state_dict(self.best)
        return history

    def _out_of_patience(self) -> bool:
        history = self.history
        if history.best is None or self.settings.patience is None:
            return False
        waited = history.step - history.curve[history.best]["step"]
        return waited >= self.settings.patience * self.schedule.per_epoch

    def _epoch_batches(self, epoch: int) -> list[Indices]:
        return epoch_batches(self.sizes, self.settings.batch_size, self.settings.bucket, self.seed, epoch)

    def _train_until(self, stop: int) -> None:
        history = self.history
        self.step.model.train()
        self.step.gradients.recheck()
        while history.step < stop:
            start = time.perf_counter()
            self._take_step()
            while history.step < stop and time.perf_counter() - start < _REPORT_SECONDS:
                self._take_step()
            history.seconds += time.perf_counter() - start
            if history.step < stop:
                self.report(history.step / self.schedule.steps, history)
                self._save(at_once=False)

    def _take_step(self) -> None:
        history = self.history
        epoch, place = divmod(history.step, self.schedule.per_epoch)
        rows = self._batches(epoch)[place]
        self.step.gradients.set_progress(history.step / self.schedule.steps)
        try:
            history.recent_loss += self.step(rows, self.schedule.rate(history.step)).item()
        except FloatingPointError:
            raise explain(self.step.gradients, rows, history.step + 1) from None
        history.step += 1
        history.recent_tokens += int(self.step.gradients.targets.lengths[rows].sum()) + len(rows)
        self.step.average.update(history.step, self.schedule.ends_epoch(history.step))

    def _add_point(self) -> None:
        history = self.history
        if not all(parameter.isfinite().all() for parameter in self.step.parameters):
            raise explain(self.step.gradients, self._batches(0)[0], history.step)
        self.step.model.eval()
        place = {"epoch": history.step / self.schedule.per_epoch, "step": history.step}
        point = place | self.validate() | {"train_loss": history.recent_loss / history.recent_tokens}
        history.curve.append(point)
        history.tokens += history.recent_tokens
        history.recent_loss, history.recent_tokens = 0.0, 0
        if self.schedule.ends_epoch(history.step) and self._is_best(point):
            history.best, self.best = len(history.curve) - 1, copy_weights(self.step)

    def _is_best(self, point: dict[str, float]) -> bool:
        """While the main metric stands still, as at zero, the lower loss wins."""
        if self.history.best is None:
            return True
        best = self.history.curve[self.history.best]
        return (point["merit"], -point["loss"]) > (best["merit"], -best["loss"])

    def _save(self, at_once: bool) -> None:
        if self.writes and (at_once or time.monotonic() - self._saved >= _CHECKPOINT_SECONDS):
            write_checkpoint(self.checkpoint, self.key, self.step, self.history, self.best)
            self._saved = time.monotonic()

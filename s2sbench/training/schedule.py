"""The learning rate at each step, and the steps after which the model is validated."""

import math
from dataclasses import dataclass

from s2sbench.settings import TrainSettings

_WARM_UP, _FALL = 0.03, 0.5  # Shares of all steps.


@dataclass(frozen=True)
class Schedule:
    settings: TrainSettings
    pairs: int

    @property
    def per_epoch(self) -> int:
        return math.ceil(self.pairs / self.settings.batch_size)

    @property
    def steps(self) -> int:
        return math.ceil(self.settings.epochs * self.per_epoch)

    def rate(self, step: int) -> float:
        """`step` counts from 0."""
        rate, halve_after = self.settings.rate, self.settings.halve_after
        if self.settings.schedule == "linear":
            rate *= min(1, (step + 1) / (_WARM_UP * self.steps), (1 - step / self.steps) / _FALL)
        if halve_after is not None and step / self.per_epoch >= halve_after:
            rate *= 0.5 ** (1 + math.floor(2 * (step / self.per_epoch - halve_after)))
        return rate

    def ends_epoch(self, steps_done: int) -> bool:
        return steps_done % self.per_epoch == 0 or steps_done == self.steps

    def validations(self, points: int) -> list[int]:
        """Each epoch's end, and evenly between them until there are at least `points`."""
        parts = min(self.per_epoch, math.ceil(points * self.per_epoch / self.steps))
        found = {
            min(self.steps, self.per_epoch * part // parts)
            for part in range(1, math.ceil(self.settings.epochs) * parts + 1)
        }
        return sorted(found)

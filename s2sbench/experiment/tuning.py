"""The tune phase's rule: which trials a variant gets, and which settings they choose."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

from s2sbench.experiment.job import Job
from s2sbench.experiment.rows import Change, spell
from s2sbench.measure.learning import learnt
from s2sbench.store.records import Trial
from s2sbench.store.runs import directory_name
from s2sbench.training.schedule import Schedule

MOST_COMBINATIONS = 64
_FIRST_RATES = 0.25, 0.5, 1, 2, 4  # Times the default.
_MOST_RATES = 12
_SHARE, _FEWEST_STEPS = 0.25, 300  # A short trial's part of the budget; fewer steps say little.
_TRIAL_SEED = 1 << 30  # No model of the table has it, so a lucky trial flatters none.

Point = tuple[Change, ...]  # The settings of one trial.
#: Higher is better: how much was learnt, and then the lower loss. A trial that diverged has `WORST`.
Merits = Mapping[Point, tuple[float, float]]
WORST = -math.inf, -math.inf


@dataclass(frozen=True)
class Search:
    """Short trials choose the rate. Other settings, such as dropout, pay only late: theirs are whole."""

    rate: float  # Where the search starts, or the rate itself.
    tunes_rate: bool
    trial_epochs: float
    combinations: tuple[Point, ...] = ()
    is_short: bool = False  # The trials of the rate have at most half of the budget.

    @classmethod
    def of(cls, job: Job, tunes_rate: bool, combinations: tuple[Point, ...]) -> "Search":
        steps = Schedule(job.settings, len(job.targets)).steps
        share = min(1, max(_SHARE, _FEWEST_STEPS / steps))
        return cls(
            job.settings.rate, tunes_rate, round(job.settings.epochs * share, 3), combinations, share <= 0.5
        )

    def _rate_trial(self, rate: float) -> Point:
        return ("learning_rate", rate), ("epochs", self.trial_epochs)

    def _rates(self, merits: Merits) -> list[float]:
        """The range doubles outwards until the best rate, and the one chosen, lie inside it."""
        rates = [self.rate * factor for factor in _FIRST_RATES] if self.tunes_rate else []
        while 0 < len(rates) < _MOST_RATES and all(self._rate_trial(rate) in merits for rate in rates):
            if self._chosen_rate(rates, merits) == rates[0]:
                rates.insert(0, rates[0] / 2)
            elif self._best_rate(rates, merits) == rates[-1]:
                rates.append(rates[-1] * 2)
            else:
                break
        return rates

    def _best_rate(self, rates: list[float], merits: Merits) -> float:
        """Early in training the metric is mostly noise, so short trials go by their loss."""
        order = slice(1, None) if self.is_short else slice(None)
        return max(rates, key=lambda rate: merits[self._rate_trial(rate)][order], default=self.rate)

    def _chosen_rate(self, rates: list[float], merits: Merits) -> float:
        """The best rate falls about as the root of the steps: four times as many suit half of it."""
        best = self._best_rate(rates, merits)
        return best / 2 if self.is_short and best / 2 in rates else best

    def _whole_trials(self, merits: Merits) -> list[Point]:
        rate = {"learning_rate": self._chosen_rate(self._rates(merits), merits)}
        return [tuple((rate | dict(point)).items()) for point in self.combinations or [()]]

    def trials(self, merits: Merits) -> list[Point]:
        """All that are known to be needed, given the results so far."""
        short = [self._rate_trial(rate) for rate in self._rates(merits)]
        if self.combinations and all(point in merits for point in short):
            return short + self._whole_trials(merits)
        return short

    def chosen(self, merits: Merits) -> Point:
        """Once every trial has its result."""
        return max(self._whole_trials(merits), key=lambda point: merits.get(point, WORST))


def merit(trial: Trial, metric: str) -> tuple[float, float]:
    return WORST if trial["score"] is None else (learnt(trial["score"], metric), -trial["loss"])


def with_settings(job: Job, point: Point) -> Job:
    model, train = job.config.settings, job.settings
    model = replace(model, **{name: value for name, value in point if hasattr(model, name)})
    train = replace(train, **{name: value for name, value in point if hasattr(train, name)})
    return replace(job, config=replace(job.config, settings=model), settings=train)


def trial_job(job: Job, point: Point) -> Job:
    """`job` has its row's name and directory."""
    text = ",".join(spell(*change) for change in point)
    names = {"name": f"{job.name}, trial {text}", "path": f"{job.path}/trials/{directory_name(text)}"}
    return replace(with_settings(job, point), seed=_TRIAL_SEED, is_trial=True, **names)  # type: ignore[arg-type]

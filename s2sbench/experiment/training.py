"""The tune and train phases: each does what the run's folder lacks."""

from dataclasses import dataclass, replace
from pathlib import Path

from s2sbench.executors.base import Executor
from s2sbench.experiment import tuning
from s2sbench.experiment.job import TOOLKIT, Job
from s2sbench.experiment.plan import Plan, PlannedRow
from s2sbench.experiment.progress import Display
from s2sbench.experiment.rows import Row
from s2sbench.plugins.plugin import kept_folder
from s2sbench.settings import DECODING_SETTINGS
from s2sbench.store import files, runs
from s2sbench.store.held_out import write_held_out
from s2sbench.store.records import Failure, Trial, Tuning
from s2sbench.store.rows import RowFolder, TrainedRow


@dataclass
class Trained:
    rows: list[TrainedRow]
    jobs: dict[str, Job]  # By row: its first seed's, at the chosen settings.
    failures: list[Failure]


class _Group:
    """The rows that share their models, since they differ only in decoding or in name."""

    def __init__(self, planned: PlannedRow, run_folder: Path) -> None:
        row = planned.row
        changes = tuple(change for change in row.changes if change[0] not in DECODING_SETTINGS)
        row = row if changes == row.changes else Row(row.variant, changes)
        self.run_folder, self.search = run_folder, planned.search
        self.folder = RowFolder.claim(
            run_folder, planned.key, TOOLKIT, row.name, row.parts, dict(row.changes)
        )
        self.folder.update(defaults=planned.defaults)
        self.job = replace(planned.job, name=row.name, path=self.folder.name)
        self.trials: dict[tuning.Point, Trial] = {}
        self.error = ""
        self.failed_seed: int | None = None

    def merits(self) -> tuning.Merits:
        return {point: tuning.merit(trial, self.job.settings.metric) for point, trial in self.trials.items()}

    def missing_trials(self) -> list[tuning.Point]:
        if self.error or self.folder.tuning:
            return []
        return [point for point in self.search.trials(self.merits()) if point not in self.trials]

    def add_trial(self, point: tuning.Point, job: Job, error: str) -> None:
        """A rate that is too high may diverge. Any other error would strike every trial."""
        trial = dict(point) | {"epochs": job.settings.epochs, "score": None, "loss": None}
        if not error:
            best = runs.best_point(runs.read_training(self.run_folder / job.path))
            trial |= {"score": best[job.settings.metric], "loss": best["loss"]}
        self.trials[point] = trial
        all_failed = not self.missing_trials() and set(self.merits().values()) == {tuning.WORST}
        if error and (all_failed or not error.startswith("training diverged")):
            self.error = error

    def settle(self) -> None:
        if not self.error and not self.folder.tuning:
            trials = [self.trials[point] for point in self.search.trials(self.merits())]
            self.folder.update(tuning=Tuning(trials=trials, chosen=dict(self.search.chosen(self.merits()))))

    def seed_job(self, seed: int) -> Job:
        assert self.folder.tuning
        job = tuning.with_settings(self.job, tuple(self.folder.tuning["chosen"].items()))
        return replace(job, seed=seed, name=f"{job.name} seed {seed}", path=f"{job.path}/seed-{seed}")


def _execute(phase: str, jobs: list[Job], plan: Plan, executor: Executor, display: Display) -> dict[str, str]:
    """Each job's error, by its path."""
    pending = [job for job in jobs if not job.is_done(plan.folder / job.path)]
    errors = dict.fromkeys((job.path for job in jobs), "")
    if jobs:
        with display.phase(phase, pending, len(jobs)):
            for job, outcome in executor.run(pending, plan.folder, display.update):
                errors[job.path] = outcome.error
                display.finish(job, outcome.error)
    return errors


def _tune(groups: list[_Group], plan: Plan, executor: Executor, display: Display) -> None:
    """In waves, since a best rate at the edge of its range calls for another trial."""
    while wave := [
        (g, point, tuning.trial_job(g.job, point)) for g in groups for point in g.missing_trials()
    ]:
        errors = _execute("trials to run", [job for *_, job in wave], plan, executor, display)
        for group, point, job in wave:
            group.add_trial(point, job, errors[job.path])
    for group in groups:
        group.settle()


def _train(groups: list[_Group], plan: Plan, executor: Executor, display: Display) -> None:
    """A row with a failed seed is failed: its other seeds would flatter it."""
    jobs = [(group, group.seed_job(seed)) for group in groups if not group.error for seed in plan.seeds]
    errors = _execute("models to train", [job for _, job in jobs], plan, executor, display)
    for group, job in jobs:
        if errors[job.path] and not group.error:
            group.error, group.failed_seed = errors[job.path], job.seed
    for group in groups:
        if not group.error:
            group.folder.update(seeds=list(plan.seeds))


def _keep_inputs(plan: Plan) -> None:
    runs.write_settings(plan.folder, plan.settings)
    inherited = (plan.initial and plan.initial.trained_on()) or set()
    write_held_out(plan.folder, plan.corpus.splits, plan.corpus.train_fingerprints() | inherited)
    for found in {plugin.code_hash: plugin.found for plugin in plan.plugins if plugin.found}.values():
        for path, text in found.files().items():
            files.write(plan.folder / kept_folder(found.digest) / path, text)


def tune_and_train(plan: Plan, executor: Executor, display: Display) -> Trained:
    _keep_inputs(plan)
    display.show_plan(plan)
    groups: dict[str, _Group] = {}
    for planned in plan.rows:
        if planned.key not in groups:
            groups[planned.key] = _Group(planned, plan.folder)
    _tune(list(groups.values()), plan, executor, display)
    _train(list(groups.values()), plan, executor, display)

    trained = Trained([], {}, list(plan.failures))
    for planned in plan.rows:
        row, group = planned.row, groups[planned.key]
        if group.error:
            trained.failures.append(Failure(variant=row.name, error=group.error))
            if group.failed_seed is not None:
                trained.failures[-1]["seed"] = group.failed_seed
        else:
            own = replace(group.folder.trained(), name=row.name, parts=row.parts, changes=dict(row.changes))
            trained.rows.append(replace(own, defaults=planned.defaults))
            trained.jobs[row.name] = group.seed_job(plan.seeds[0])
    return trained

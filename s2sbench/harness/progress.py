"""What a run tells its user on stderr: the plan, then bars, or plain lines without a terminal."""

import time
from datetime import timedelta

from rich.progress import BarColumn, Progress, TaskID, TaskProgressColumn, TextColumn

from s2sbench.harness.job import Job
from s2sbench.harness.plan import Plan
from s2sbench.report.terminal import make_console, plain
from s2sbench.report.wording import figure
from s2sbench.store.results import METRICS


class Display:
    def __init__(self, quiet: bool) -> None:
        self.console = make_console(stderr=True, quiet=quiet)
        columns = TextColumn("{task.description}", markup=False), BarColumn(20), TaskProgressColumn()
        status = TextColumn("{task.fields[status]}", markup=False)
        self.bars = Progress(
            *columns, status, console=self.console, transient=True, disable=not self.console.is_terminal
        )
        self._tasks: dict[str, TaskID] = {}
        self._shares: dict[str, float] = {}
        self._resumed_at: dict[str, float] = {}
        self._epochs: dict[str, int] = {}

    def say(self, text: str) -> None:
        self.console.print(plain(text), soft_wrap=True)

    def show_plan(self, plan: Plan, pending: list[Job]) -> None:
        corpus, s = plan.corpus, plan.settings
        sizes = ", ".join(f"{len(pairs):,} {split}" for split, pairs in corpus.splits.items())
        source, target = corpus.splits["train"][0]
        self.say(f"{corpus.name}: {sizes} pairs, such as  {source}  →  {target}")
        for note in corpus.notes:
            self.say(note)
        names = ", ".join(dict.fromkeys(job.config.variant.name for job in plan.jobs))
        self.say(f"Plan: {names}; seeds: {s['seeds']}; main metric: {METRICS[s['metric']].label}")
        self.say(
            f"      {s['layers']} × {s['hidden']} {s['cell'].upper()}, embeddings of {s['embed']}, "
            f"{s['epochs']:g} epochs in {s['train_precision']} on {plan.device}"
        )
        self.say(f"      {len(pending)} of {len(plan.jobs)} models to train, in {plan.folder}")
        for failure in plan.failures:
            self.say(f"Not training {failure['variant']}: {failure['error']}")
        self._shares = {job.name: 0.0 for job in pending}
        self._whole = self.bars.add_task("whole run", total=len(pending), status="")
        self._started = time.monotonic()

    def _time_left(self) -> str:
        progress = sum(self._shares[name] - start for name, start in self._resumed_at.items())
        if progress < 0.02:
            return ""
        seconds = (
            (len(self._shares) - sum(self._shares.values())) * (time.monotonic() - self._started) / progress
        )
        return f"{timedelta(seconds=round(seconds))} left"

    def update(self, job: Job, share: float, curve: list[dict[str, float]]) -> None:
        metric, status = job.settings.metric, ""
        if job.name not in self._tasks:
            if not self._tasks:
                self._started = time.monotonic()
            self._tasks[job.name] = self.bars.add_task(job.name, total=1, status="")
            self._resumed_at[job.name] = share
        self._shares[job.name] = share
        if curve:
            status = (
                f"epoch {curve[-1]['epoch']:.3g}: {METRICS[metric].label} {figure(metric, curve[-1][metric])}"
            )
        self.bars.update(self._tasks[job.name], completed=share, status=status)
        self.bars.update(self._whole, completed=sum(self._shares.values()), status=self._time_left())
        if self.bars.disable and len(curve) > self._epochs.get(job.name, 0):
            self._epochs[job.name] = len(curve)
            self.say(f"{job.name}, {status}  {self._time_left()}")

    def finish(self, job: Job, error: str) -> None:
        if job.name in self._tasks:
            self.bars.update(self._tasks[job.name], visible=False)
            self._resumed_at[job.name] += 1 - self._shares[job.name]
        self._shares[job.name] = 1
        if error:
            self.say(f"{job.name} failed: {error}")

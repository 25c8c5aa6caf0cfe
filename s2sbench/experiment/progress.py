"""What a run tells its user on stderr: the plan, then bars, or plain lines without a terminal."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich.progress import BarColumn, Progress, TaskID, TaskProgressColumn, TextColumn

from s2sbench.experiment.job import Job
from s2sbench.experiment.plan import Plan
from s2sbench.report.terminal import make_console, plain
from s2sbench.report.wording import visible
from s2sbench.store.metrics import METRICS


class Display:
    def __init__(self, quiet: bool, bars: bool = True) -> None:
        """Bars would draw over a debugger's prompt."""
        self._console = make_console(stderr=True, quiet=quiet)
        self._has_bars = bars and self._console.is_terminal

    def say(self, text: str) -> None:
        self._console.print(plain(text), soft_wrap=True)

    def show_plan(self, plan: Plan) -> None:
        corpus, s = plan.corpus, plan.settings
        sizes = ", ".join(f"{len(pairs):,} {split}" for split, pairs in corpus.splits.items())
        source, target = corpus.splits["train"][0]
        self.say(f"{corpus.name}: {sizes} pairs, such as  {source}  →  {target}")
        for note in corpus.notes + plan.cautions:
            self.say(note)
        names = ", ".join(planned.row.name for planned in plan.rows)
        rate = "a tuned rate" if s["learning_rate"] is None else f"{s['learning_rate']:g}"
        self.say(f"Plan: {names}; seeds: {s['seeds']}; main metric: {METRICS[plan.metric].label}")
        self.say(
            f"      {s['layers']} × {s['hidden']} {s['cell'].upper()}, embeddings of {s['embed']}, "
            f"{s['epochs']:g} epochs of {s['optimizer']} at {rate}, in {s['train_precision']} on "
            f"{plan.hardware.device}, in {plan.folder}"
        )
        for planned in plan.rows:
            if own := {k: v for k, v in planned.defaults.items() if k not in dict(planned.row.changes)}:
                self.say(
                    f"      {planned.row.name} defaults to {', '.join(f'{k}={v}' for k, v in own.items())}"
                )
        for failure in plan.failures:
            self.say(f"Not training {failure['variant']}: {failure['error']}")

    @contextmanager
    def phase(self, what: str, pending: list[Job], count: int) -> Iterator[None]:
        self.say(f"{len(pending)} of {count} {what}")
        columns = TextColumn("{task.description}", markup=False), BarColumn(20), TaskProgressColumn()
        status = TextColumn("{task.fields[status]}", markup=False)
        self._bars = Progress(
            *columns, status, console=self._console, transient=True, disable=not self._has_bars
        )
        self._whole = self._bars.add_task(what, total=len(pending), status="")
        self._tasks: dict[str, TaskID] = {}
        self._shares = {job.path: 0.0 for job in pending}
        self._resumed_at: dict[str, float] = {}
        self._said: dict[str, str] = {}
        with self._bars:
            yield

    def _time_left(self) -> str:
        progress = sum(self._shares[path] - start for path, start in self._resumed_at.items())
        if progress < 0.02:
            return ""
        seconds = (
            (len(self._shares) - sum(self._shares.values())) * (time.monotonic() - self._started) / progress
        )
        return f"{timedelta(seconds=round(seconds))} left"

    def update(self, job: Job, share: float, status: str) -> None:
        if job.path not in self._tasks:
            if not self._tasks:
                self._started = time.monotonic()
            self._tasks[job.path] = self._bars.add_task(visible(job.name), total=1, status="")
            self._resumed_at[job.path] = share
        self._shares[job.path] = share
        self._bars.update(self._tasks[job.path], completed=share, status=status)
        self._bars.update(self._whole, completed=sum(self._shares.values()), status=self._time_left())
        worth_a_line = share == 1 if job.is_trial else status
        if not self._has_bars and worth_a_line and status != self._said.get(job.path):
            self._said[job.path] = status
            self.say(f"{job.name}, {status}  {self._time_left()}")

    def finish(self, job: Job, error: str) -> None:
        if job.path in self._tasks:
            self._bars.update(self._tasks[job.path], visible=False)
            self._resumed_at[job.path] += 1 - self._shares[job.path]
        self._shares[job.path] = 1
        if error:
            self.say(f"{job.name} failed: {error}")

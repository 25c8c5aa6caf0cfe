"""`run`, from settings to results on disk."""

import os
from collections.abc import Iterator
from typing import Any

from s2sbench import machine
from s2sbench import settings as options
from s2sbench.harness import cluster, local, torchrun
from s2sbench.harness.assessment import Models, assess
from s2sbench.harness.job import Job
from s2sbench.harness.plan import Plan, make_plan
from s2sbench.harness.progress import Display
from s2sbench.harness.scoring import Assignment
from s2sbench.store import runs
from s2sbench.store.held_out import write_held_out
from s2sbench.store.results import Results


def _execute(plan: Plan, jobs: list[Job], display: Display, lock: int) -> Iterator[tuple[Job, str]]:
    if plan.identity["ranks"] > 1:
        return torchrun.execute(plan, jobs, display)
    if not jobs:
        return iter(())
    if plan.run.executor == "ray":
        return cluster.execute(plan, jobs)
    return local.execute(plan, jobs, display, lock)


def train(plan: Plan, display: Display, lock: int) -> tuple[Models, list[dict[str, Any]]]:
    """Trains what the folder lacks. A variant with a failed seed is failed: its others would flatter it."""
    runs.write_settings(plan.folder, plan.settings)
    write_held_out(plan.folder, plan.corpus.splits, plan.corpus.train_fingerprints())
    pending = [job for job in plan.jobs if not job.is_done(plan.folder / job.path)]
    display.show_plan(plan, pending)
    failures = list(plan.failures)
    with display.bars:
        for job, error in _execute(plan, pending, display, lock):
            display.finish(job, error)
            if error:
                failures.append({"variant": job.config.variant.name, "seed": job.seed, "error": error})
    models: Models = {}
    for job in plan.jobs:
        if all(failure["variant"] != job.config.variant.name for failure in failures):
            models.setdefault(job.config.variant.name, {})[job.seed] = job.path
    return models, failures


def run(*, quiet: bool = False, **settings: Any) -> Results:
    """Trains and compares variants. The settings are the flags of `s2sbench run`, with underscores."""
    if machine.ranks() > 1 and os.environ["RANK"] != "0":
        torchrun.follow()
        raise SystemExit(0)  # The results are rank 0's.
    plan = make_plan(options.given(settings))
    display = Display(quiet)
    with runs.claimed(plan.folder, plan.identity) as lock:
        models, failures = train(plan, display, lock)
        display.say("Scoring and timing")
        known = {
            "data": plan.corpus.describe(),
            "settings": plan.settings,
            "baseline": plan.baseline,
            "failures": failures,
        }
        plugins = [plugin for job in plan.jobs for plugin in job.config.variant.plugins]
        split = plan.run.evaluate_on
        assignment = Assignment(split, plan.corpus.splits[split], plan.folder, plan.folder, plugins)
        return assess(assignment, models, known)

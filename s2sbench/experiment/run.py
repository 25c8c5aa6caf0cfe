"""`run`, from settings to results on disk."""

import os
from collections.abc import Mapping
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from s2sbench import machine
from s2sbench import settings as options
from s2sbench.data import named
from s2sbench.data.corpus import digest
from s2sbench.executors import torchrun
from s2sbench.executors.base import Executor
from s2sbench.executors.cluster import RayExecutor
from s2sbench.executors.local import LocalExecutor
from s2sbench.experiment import suite
from s2sbench.experiment.conclusion import Origin, conclude, score_rows, time_rows
from s2sbench.experiment.data_sets import split_by_data_set
from s2sbench.experiment.job import TOOLKIT
from s2sbench.experiment.plan import Plan
from s2sbench.experiment.planning import make_plan
from s2sbench.experiment.progress import Display
from s2sbench.experiment.scoring import ScoringSetup
from s2sbench.experiment.training import Trained, tune_and_train
from s2sbench.plugins import objects
from s2sbench.report.notebook import Results, publish
from s2sbench.settings import RunSettings
from s2sbench.store import runs
from s2sbench.store.claims import claimed
from s2sbench.values import split_list


def make_executor(settings: RunSettings) -> Executor:
    kinds = {"inline": Executor, "local": LocalExecutor, "ray": RayExecutor}
    kind = torchrun.TorchrunExecutor if machine.ranks() > 1 else kinds[settings.executor]
    return kind(settings.device, settings.threads)


def _scoring_executor(trainer: Executor, settings: RunSettings) -> Executor:
    """Scoring and timing happen on the machine that gave the command, which may have no GPU."""
    if trainer.hardware.ranks > 1:
        trainer.close()
        kind = Executor if settings.executor == "inline" else LocalExecutor
        return kind(trainer.hardware.device, settings.threads)
    if trainer.hardware.remote:
        return LocalExecutor("cpu" if settings.device == "cpu" else "auto", settings.threads)
    return trainer


def _finish(plan: Plan, trained: Trained, executor: Executor) -> Results:
    split, folder, pairs = plan.run.evaluate_on, plan.folder.absolute(), plan.corpus.splits
    parts = [plugin for planned in plan.rows for plugin in planned.row.variant.plugins]
    setup = ScoringSetup(
        split, pairs[split], plan.metric, plan.run, plan.run, folder, folder, parts, plan.plugin_metrics
    )
    records, failures = score_rows(setup, trained.rows, executor)
    origin = Origin(
        plan.corpus.describe(),
        plan.settings,
        TOOLKIT,
        plan.baseline,
        trained.failures + failures,
        plan.cautions,
        trained.jobs,
    )
    speed = time_rows(setup, trained.rows, records, origin, executor)
    results = conclude(setup, records, speed, origin, executor.hardware.device)
    results.folder = plan.folder
    return publish(results)


def _claim_suite(plans: Mapping[str, Plan], given: Mapping[str, Any], stack: ExitStack) -> Path:
    name = "-".join(named.find(text).name for text in split_list(given.get("task", ""))) or "suite"
    folder = given.get("out") or Path(
        "runs", runs.folder_name(name, digest([p.identity for p in plans.values()]))
    )
    stack.enter_context(claimed(folder, {"data": "several"}))
    runs.write_settings(folder, dict(given))
    for directory, plan in plans.items():
        plan.run = replace(
            plan.run, out=folder / (f"{directory}~" if directory in runs.RESERVED else directory)
        )
    return folder


def run(*, quiet: bool = False, **settings: Any) -> Results:
    """Trains and compares variants. The settings are the flags of `s2sbench run`, with underscores."""
    if machine.ranks() > 1 and os.environ["RANK"] != "0":
        torchrun.follow()
    objects.forget_changed()
    given = options.given(settings, several=True)
    chosen, data_sets = options.build(RunSettings, given), split_by_data_set(given)
    display = Display(quiet, bars=chosen.executor != "inline")
    with ExitStack() as stack:
        executor = stack.enter_context(closing(make_executor(chosen)))
        each = data_sets or {"": given}
        plans = {name: make_plan(own, executor.hardware, bool(data_sets)) for name, own in each.items()}
        folder = _claim_suite(plans, given, stack) if data_sets else None
        for plan in plans.values():
            stack.enter_context(claimed(plan.folder, plan.identity, plan.corpus.name))
        trained = {name: tune_and_train(plan, executor, display) for name, plan in plans.items()}
        display.say("Scoring and timing")
        executor = stack.enter_context(closing(_scoring_executor(executor, chosen)))
        results = {name: _finish(plan, trained[name], executor) for name, plan in plans.items()}
        return publish(suite.average(results, given, folder)) if folder else results[""]

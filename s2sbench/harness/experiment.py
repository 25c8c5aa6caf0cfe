"""`run` and `evaluate`, from settings to results on disk."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from s2sbench import machine
from s2sbench import settings as options
from s2sbench.data import corpus, splits
from s2sbench.data.pairs import Pair
from s2sbench.data.readers import read_files
from s2sbench.data.tokenizers import Tokenizer
from s2sbench.errors import UsageError
from s2sbench.harness import cluster, local, torchrun
from s2sbench.harness.assessment import assess
from s2sbench.harness.job import Job
from s2sbench.harness.plan import Plan, make_plan
from s2sbench.harness.progress import Display
from s2sbench.harness.scoring import Scorer
from s2sbench.measure.accuracy import References
from s2sbench.plugins.variant import Plugin, parse_plugins
from s2sbench.report.html import write_report
from s2sbench.settings import DataSettings, RunSettings
from s2sbench.store import runs
from s2sbench.store.held_out import read_held_out, read_trained, write_held_out
from s2sbench.store.models import ModelConfig, read_config
from s2sbench.store.results import Results

Models = dict[str, dict[int, str]]  # Directories within the run, by variant and seed.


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


def _conclude(
    folders: tuple[Path, Path],
    split: str,
    pairs: list[Pair],
    models: Models,
    plugins: Sequence[Plugin],
    known: dict[str, Any],
) -> Results:
    """Scores the models in the run's folder, and writes the results and the report to the second."""
    run = options.build(RunSettings, known["settings"])
    overlap = splits.overlap(pairs, read_trained(folders[0]))
    known["evaluation"] = {
        "split": split,
        "pairs": len(pairs),
        "hash": corpus.digest(pairs),
        "overlap": overlap,
    }
    some_model = next((folders[0] / path for paths in models.values() for path in paths.values()), None)
    tokenizer = read_config(some_model).target.tokenizer if some_model else Tokenizer()
    device, metric = machine.resolve_device(run.device), known["settings"]["metric"]
    results = assess(
        Scorer(References(pairs, tokenizer), metric, run, device, *folders, split, plugins), models, known
    )
    results.write()
    write_report(results)
    return results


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
        return _conclude((plan.folder, plan.folder), split, plan.corpus.splits[split], models, plugins, known)


def read_test_pairs(
    data: DataSettings, config: ModelConfig, notes: list[str]
) -> tuple[str, list[Pair]] | None:
    """The name and pairs of the test file, if there is one, cleaned as the model's own were."""
    reading = corpus.swapped(read_files(data), data.swap).get("test")
    if reading is None:
        return None
    return reading.name, corpus.clean(reading, config.source.tokenizer, config.target.tokenizer, notes)


def _check_plugins(earlier: Results, named: Sequence[Plugin]) -> None:
    """Refuses at once, rather than replace good results with failures or with other code's."""
    for record in earlier["variants"]:
        variant = read_config(earlier.model(record["name"])).variant.with_files(named)
        for plugin, then in zip(variant.plugins, record["plugins"], strict=True):
            plugin.code()
            built_in = then["package"].startswith("s2sbench ")
            if not built_in and plugin.origin()["code"] != then["code"]:
                raise UsageError(f"the code of {plugin} has changed since this run. Repeat it with `run`.")


def evaluate(folder: str | os.PathLike[str], **settings: Any) -> Results:
    """Scores a run's models again, without training: on its test split, or on the `test` file."""
    if extra := settings.keys() - set(options.EVALUATION_SETTINGS):
        raise UsageError(f"evaluate takes {', '.join(options.EVALUATION_SETTINGS)}; not {', '.join(extra)}.")
    given, earlier = options.given(settings), Results.read(Path(folder))
    if not earlier["variants"] or not (earlier.folder / runs.EXPERIMENT).exists():
        raise UsageError(f"{folder} is not a run's folder with trained models.")
    plugins = parse_plugins(given.pop("plugins", ()))
    models = {v["name"]: {seed["seed"]: seed["model"] for seed in v["seeds"]} for v in earlier["variants"]}
    _check_plugins(earlier, plugins)
    known = {key: earlier[key] for key in ("data", "baseline", "failures")}
    known["settings"] = (
        earlier["settings"] | {"evaluate_on": "test", "device": "auto", "threads": None} | given
    )
    split = known["settings"]["evaluate_on"]
    data = options.build(DataSettings, given, {"swap": earlier["settings"]["swap"]})
    config = read_config(earlier.model(earlier["variants"][0]["name"]))
    with runs.locked(earlier.folder):
        if other := read_test_pairs(data, config, known["data"]["notes"]):
            name, pairs = other
            out = earlier.folder / "evaluations" / runs.folder_name(name, corpus.digest(pairs))
            return _conclude((earlier.folder, out), "test", pairs, models, plugins, known)
        return _conclude(
            (earlier.folder,) * 2, split, read_held_out(earlier.folder, split), models, plugins, known
        )

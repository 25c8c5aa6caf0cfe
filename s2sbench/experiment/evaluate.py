"""`evaluate`: a run's models, scored again without training."""

import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from s2sbench import settings as options
from s2sbench.data import corpus
from s2sbench.data.pairs import Pair
from s2sbench.errors import UsageError
from s2sbench.executors.base import Executor
from s2sbench.executors.local import LocalExecutor
from s2sbench.experiment import suite
from s2sbench.experiment.conclusion import TIMING, Origin, conclude, score_rows, time_rows
from s2sbench.experiment.scoring import ScoringSetup
from s2sbench.measure.accuracy import parse_metric
from s2sbench.plugins.parsing import parse_plugins
from s2sbench.plugins.plugin import Plugin
from s2sbench.plugins.registry import PARTS
from s2sbench.report import notebook
from s2sbench.settings import DECODING_SETTINGS, DataSettings, RunSettings
from s2sbench.store import runs
from s2sbench.store.held_out import read_held_out
from s2sbench.store.metrics import PluginMetric
from s2sbench.store.models import ModelConfig, read_config
from s2sbench.store.results import Results
from s2sbench.store.rows import TrainedRow, trained_rows


def read_test_pairs(
    given: Mapping[str, Any], run: Results | None, config: ModelConfig, notes: list[str]
) -> tuple[str, list[Pair]] | None:
    """The name and pairs of the test file, if one is given: read and cleaned as the run's own were."""
    described = {"layout": run["settings"]} | run["data"] if run else {}  # Format 1 has no layout of its own.
    sides = config.source.tokenizer, config.target.tokenizer
    return corpus.read_test(options.build(DataSettings, given), described, *sides, notes)


def _rows(earlier: Results) -> list[TrainedRow]:
    """Those of the results, and then any other that the folder holds."""
    rows = [
        TrainedRow(
            v["name"],
            v["parts"],
            v["changes"],
            v["tuning"],
            {s["seed"]: s["model"] for s in v["seeds"]},
            v.get("settings", {}),
        )
        for v in earlier.variants
    ]
    names, directories = (
        {row.name for row in rows},
        {Path(p).parent for row in rows for p in row.models.values()},
    )
    return rows + [
        row
        for row in trained_rows(earlier.folder, earlier["toolkit"], earlier["settings"])
        if row.name not in names and Path(next(iter(row.models.values()))).parent not in directories
    ]


def _usable(rows: list[TrainedRow], earlier: Results, plugins: Any, cautions: list[str]) -> list[TrainedRow]:
    """Refuses at once if a row of the last run cannot be opened. Older ones may need plugins long gone."""
    needed, usable = {v["name"] for v in earlier.variants if not v["kept"]}, []
    for row in rows:
        try:
            config = read_config(earlier.folder / next(iter(row.models.values())))
            config.variant.with_code(plugins, earlier.folder)
            usable.append(row)
        except UsageError as error:
            if row.name in needed or not needed:
                raise
            cautions.append(f"{row.name} was not scored again: {error}")
    return usable


def _plugin_metrics(
    earlier: Results, added: Sequence[str], plugins: list[Plugin], cautions: list[str]
) -> dict[str, PluginMetric]:
    """The run's own, with their code, and those `added`. Only the main one cannot be left out or replaced."""
    new = {str(name): name for name in map(parse_metric, added) if isinstance(name, PluginMetric)}
    named, found = plugins + [name.plugin for name in new.values()], {}
    for key, name in earlier.metrics.items():
        if isinstance(name, PluginMetric):
            try:
                found[key] = PluginMetric.of(name.plugin.with_code(named, earlier.folder), name.scale)
            except UsageError as error:
                if name == earlier["metric"]:
                    raise
                cautions += [f"{name} was not scored again: {error}"] * (key not in new)
    return found | {key: name for key, name in new.items() if key != earlier["metric"]}


def _hold(folder: Path, stack: ExitStack) -> None:
    try:
        stack.enter_context(runs.locked(folder))
    except OSError as error:
        if not runs.is_read_only(error):
            raise
        raise UsageError(
            f"cannot write to {folder}: {error.strerror}. Give another folder with --out."
        ) from error


def _evaluate_run(earlier: Results, given: Mapping[str, Any], executor: Executor) -> notebook.Results:
    folder, plugins = earlier.folder, parse_plugins(given.get("plugins", ()), [*PARTS, "metric"])
    cautions = [text for text in earlier["cautions"] if " was not scored again: " not in text]
    if not (folder / runs.EXPERIMENT).exists() or not (
        rows := _usable(_rows(earlier), earlier, plugins, cautions)
    ):
        raise UsageError(f"{folder} is not a run's folder with trained models.")
    metrics = _plugin_metrics(earlier, given.get("extra_metrics", ()), plugins, cautions)
    metric = metrics.get(earlier["metric"], earlier["metric"])
    # An earlier `evaluate` has left its own decoding in the results, but not in the run's settings.
    usual = options.build(RunSettings, options.given({"config": folder / runs.SETTINGS}))
    settings = earlier["settings"] | {name: getattr(usual, name) for name in (*DECODING_SETTINGS, "ensemble")}
    settings |= {"evaluate_on": "test", "device": "auto", "threads": None}
    settings |= {
        name: v for name, v in given.items() if name in vars(usual) and name not in ("plugins", "out")
    }
    data, split, out = (
        earlier["data"] | {"notes": list(earlier["data"]["notes"])},
        settings["evaluate_on"],
        folder,
    )
    config = read_config(folder / next(iter(rows[0].models.values())))
    if other := read_test_pairs(given, earlier, config, data["notes"]):
        split, (name, pairs) = "test", other
        out = folder / "evaluations" / runs.folder_name(name, corpus.digest(pairs))
    else:
        pairs = read_held_out(folder, split)
    out = given.get("out") or out
    if out.resolve() != folder.resolve() and (out / runs.EXPERIMENT).exists():
        raise UsageError(f"{out} holds another run. Choose another --out.")

    with ExitStack() as stack:
        _hold(out, stack)
        chosen = options.build(RunSettings, settings)
        setup = ScoringSetup(
            split,
            pairs,
            metric,
            chosen,
            usual,
            folder.absolute(),
            out.absolute(),
            plugins,
            [*metrics.values()],
        )
        records, failures = score_rows(setup, rows, executor)
        if failures:
            raise UsageError(
                f"{failures[0]['variant']}: {failures[0]['error']}. The results stay as they were."
            )
        speeds = {v["name"]: v["train_tokens_per_second"] for v in earlier.variants}
        for record in records:
            record["train_tokens_per_second"] = speeds.get(record["name"])
        failures = [
            f for f in earlier["failures"] if f["variant"] not in (TIMING, *(row.name for row in rows))
        ]
        origin = Origin(data, settings, earlier["toolkit"], earlier["baseline"], failures, cautions)
        if not (speed := time_rows(setup, rows, records, origin, executor)):
            raise UsageError(f"{origin.failures[-1]['error']}. The results stay as they were.")
        results = conclude(setup, records, speed, origin, executor.hardware.device)
        results.folder = out
        return notebook.publish(results)


def evaluate(folder: str | os.PathLike[str], **settings: Any) -> notebook.Results:
    """Scores a run's models again, without training: on its test split, or on the `test` file."""
    if extra := settings.keys() - set(options.EVALUATION_SETTINGS):
        raise UsageError(f"evaluate takes {', '.join(options.EVALUATION_SETTINGS)}; not {', '.join(extra)}.")
    given, earlier = options.given(settings), Results.read(Path(folder))
    if "compared" in earlier:
        raise UsageError(f"{folder} holds a comparison. Evaluate its runs, and then compare them again.")
    kind = Executor if given.get("executor") == "inline" else LocalExecutor
    with closing(kind(given.get("device", "auto"), given.get("threads"))) as executor:
        if not earlier["runs"]:
            return _evaluate_run(earlier, given, executor)
        if given.keys() & set(options.FILE_SETTINGS):
            example = earlier.folder / min(earlier["runs"].values())
            raise UsageError(f"a test file suits one data set. Name its run, such as {example}.")
        out = given.get("out", earlier.folder)
        each = {
            name: _evaluate_run(run, given | {"out": out / earlier["runs"][name]}, executor)
            for name, run in earlier.runs().items()
        }
        asked = options.given({"config": earlier.folder / runs.SETTINGS}, several=True)
        data_sets = {name: asked[name] for name in options.DATA_SOURCES if name in asked}
        return notebook.publish(suite.average(each, data_sets, out))

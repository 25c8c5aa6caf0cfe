"""`evaluate`: a run's models, scored again without training."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from s2sbench import settings as options
from s2sbench.data import corpus
from s2sbench.data.pairs import Pair
from s2sbench.data.readers import read_files
from s2sbench.errors import UsageError
from s2sbench.harness.assessment import assess
from s2sbench.harness.scoring import Assignment
from s2sbench.plugins.plugin import Plugin, parse_plugins
from s2sbench.settings import DataSettings
from s2sbench.store import runs
from s2sbench.store.held_out import read_held_out
from s2sbench.store.models import ModelConfig, read_config
from s2sbench.store.results import Results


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
    afresh = {"evaluate_on": "test", "device": "auto", "threads": None}
    known["settings"] = earlier["settings"] | afresh | given
    split = known["settings"]["evaluate_on"]
    data = options.build(DataSettings, given, {"swap": earlier["settings"]["swap"]})
    config = read_config(earlier.model(earlier["variants"][0]["name"]))
    with runs.locked(earlier.folder):
        if other := read_test_pairs(data, config, known["data"]["notes"]):
            split, (name, pairs) = "test", other
            out = earlier.folder / "evaluations" / runs.folder_name(name, corpus.digest(pairs))
        else:
            pairs, out = read_held_out(earlier.folder, split), earlier.folder
        return assess(Assignment(split, pairs, earlier.folder, out, plugins), models, known)

"""Rows of runs, and other systems' outputs, scored alike and stored in a comparison's folder."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from s2sbench.experiment.systems import System
from s2sbench.experiment.testset import TestSet
from s2sbench.measure.accuracy import References, Statistics, collapsed, scores
from s2sbench.measure.buckets import buckets
from s2sbench.measure.statistics import metric_intervals
from s2sbench.store import files, runs
from s2sbench.store.attention import read_attention, write_attention
from s2sbench.store.metrics import code_of
from s2sbench.store.references import read_stored_lines
from s2sbench.store.results import Results
from s2sbench.store.statistics import hypotheses_beside, read_statistics, write_statistics

ROWS = "rows"


@dataclass
class Gatherer:
    test: TestSet
    references: References
    metrics: Mapping[str, str]  # All that the table may hold, by name.
    computable: Sequence[str]  # Those that need only the outputs' text, and whose code is at hand.
    folder: Path
    metric: str  # The main one.
    lengths: list[int] | None  # Of the sources, unless the rows keep their runs' own buckets.
    _count: int = 0

    def _directory(self, name: str) -> str:
        self._count += 1
        return f"{ROWS}/{self._count}-{runs.directory_name(name)}"

    def _store(self, path: str, outputs: list[str], known: Statistics) -> tuple[dict[str, Any], Statistics]:
        missing = [metric for metric in self.computable if metric not in known]
        statistics = known | (self.references.statistics(outputs, missing) if missing else {})
        paths = {"hypotheses": f"{path}/hypotheses.txt", "statistics": f"{path}/statistics.safetensors"}
        files.write_lines(self.folder / paths["hypotheses"], outputs)
        write_statistics(self.folder / paths["statistics"], statistics)
        return paths, statistics

    def _accuracy(self, seeds: Sequence[Statistics]) -> dict[str, Any]:
        found: dict[str, Any] = {"metrics": metric_intervals(seeds)}
        if self.lengths is not None:
            main = [seed[self.metric] for seed in seeds]
            by_length = buckets(self.metric, self.lengths, main) if self.lengths else []
            found |= {"by_length": by_length, "by_rarity": []}
        return found

    def _copy(self, run: Results, entry: Mapping[str, Any], path: str) -> tuple[dict[str, Any], Statistics]:
        """Of a seed or an ensemble. What the run has measured in the same way is not measured again."""
        stored = run.folder / entry["statistics"]
        beside = hypotheses_beside(stored)
        outputs = self.references.checked(read_stored_lines(beside), beside)
        if run["evaluation"]["hash"] != self.test.evaluation["hash"]:
            return self._store(path, self.test.form.of(outputs), {})
        known = {
            self.metrics[name]: rows
            for name, rows in read_statistics(stored).items()
            if name in entry["metrics"]
            and name in run.metrics
            and code_of(run.metrics[name]) == code_of(self.metrics[name])
        }
        write_attention(self.folder / path / "hypotheses.txt", read_attention(beside))
        return self._store(path, outputs, known)

    def from_run(self, run: Results, record: Mapping[str, Any], name: str) -> dict[str, Any]:
        directory, seeds, statistics = self._directory(name), [], []
        for seed in record["seeds"]:
            paths, own = self._copy(run, seed, f"{directory}/seed-{seed['seed']}")
            if "model" in seed:
                paths["model"] = files.relative(run.folder / seed["model"], self.folder)
            seeds.append(seed | paths | {"metrics": scores(own)})
            statistics.append(own)
        rescored = run["evaluation"]["hash"] != self.test.evaluation["hash"]
        tokens = record["target_tokens"] or run["data"]["tokenizers"][1]
        row = dict(record) | {
            "name": name,
            "seeds": seeds,
            **self._accuracy(statistics),
            "target_tokens": self.test.target_tokens if rescored else tokens,
        }
        if not rescored and run["metric"] == self.metric:
            row["by_rarity"] = record["by_rarity"]
        if "ensemble" in record:
            paths, own = self._copy(run, record["ensemble"], f"{directory}/ensemble")
            row["ensemble"] = record["ensemble"] | paths | self._accuracy([own])
        return row

    def from_system(self, system: System) -> dict[str, Any]:
        directory, seeds, statistics = self._directory(system.name), [], []
        for number, outputs in enumerate(system.seeds):
            paths, own = self._store(f"{directory}/seed-{number}", outputs, {})
            seeds.append({"seed": number, **paths, "metrics": scores(own)})
            statistics.append(own)
        unknown = "hidden", "parameters", "flops", "truncated", "train_tokens_per_second", "decoding"
        return dict.fromkeys(unknown) | {
            "name": system.name,
            "outputs": system.files,
            "parts": [],
            "changes": {},
            "settings": {},
            "plugins": [],
            "target_tokens": self.test.target_tokens,
            **self._accuracy(statistics),
            "by_beam": {},
            "tuning": {"trials": [], "chosen": {}},
            "seeds": seeds,
            "still_improving": False,
            "collapsed": any(collapsed(outputs, self.references) for outputs in system.seeds),
            "kept": False,
        }

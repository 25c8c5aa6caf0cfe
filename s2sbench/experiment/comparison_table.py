"""One data set's table in a comparison: its rows' names, its metrics, its cautions and its verdicts."""

import shutil
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from s2sbench.data.tokenizers import Tutorial
from s2sbench.errors import UsageError, unknown
from s2sbench.experiment import provenance, verdicts
from s2sbench.experiment.gathering import ROWS, Gatherer
from s2sbench.experiment.systems import System
from s2sbench.experiment.testset import TestSet, suited_tokenizer
from s2sbench.measure.accuracy import References, parse_metric
from s2sbench.report.compare import differences, unlike_timing
from s2sbench.report.rows import comparable
from s2sbench.report.wording import failed
from s2sbench.store.metrics import FORCED_METRICS, METRICS, PluginMetric, code_of
from s2sbench.store.references import write_references
from s2sbench.store.results import Results
from s2sbench.text import kinds

MOST_ROWS = 1000


@dataclass
class ComparisonTable:
    """One data set's part of a comparison, with all that the user gave read and checked."""

    runs: dict[str, Results]  # By label.
    test: TestSet
    systems: list[System]
    given: Mapping[str, Any]

    def __post_init__(self) -> None:
        self.first = next(iter(self.runs.values()), None)
        self.references = References(self.test.pairs, self.test.tokenizer)
        self.cautions: list[str] = []
        self._name_rows()
        self._find_metrics()
        self.metric = self._main_metric()

    def _name_rows(self) -> None:
        """Where runs share a name, each of their rows gets its run's."""
        own = [record["name"] for run in self.runs.values() for record in run.variants]
        self.prefixes = {label: f"{label}/" * (len(set(own)) < len(own)) for label in self.runs}
        names = [self.prefixes[label] + v["name"] for label, run in self.runs.items() for v in run.variants]
        if taken := [system.name for system in self.systems if system.name in names]:
            raise UsageError(f"a run has a row called {taken[0]}. Give those outputs another name.")
        names += [system.name for system in self.systems]
        if len(names) > MOST_ROWS:
            raise UsageError(f"{len(names):,} rows are over the limit of {MOST_ROWS:,}.")
        usual = self.prefixes[next(iter(self.runs))] + self.first["baseline"] if self.first else ""
        self.baseline = self.given.get("baseline") or (usual if usual in names else names[0])
        if self.baseline not in names:
            raise unknown("baseline", self.baseline, names)

    def _find_metrics(self) -> None:
        """Of two with one name, the one that was asked for holds, or else the first run's."""
        self.metrics: dict[str, str] = {str(name): name for name in METRICS}
        for run in self.runs.values():
            self.metrics |= {key: name for key, name in run.metrics.items() if key not in self.metrics}
        with_code = []
        for name in self.metrics.values():
            if isinstance(name, PluginMetric):
                with suppress(UsageError):  # Then only the rows that were scored by it show it.
                    with_code.append(PluginMetric.of(name.plugin.with_code([], Path()), name.scale))
        main = self.given.get("metric") or (None if self.first else self.test.metric)
        self.asked = [parse_metric(text) for text in (main, *self.given.get("extra_metrics", ())) if text]
        self.main = self.asked[0] if main else None
        found = {str(name): name for name in (*self.references.metrics, *with_code, *self.asked)}
        self.metrics |= found
        self.computable = [name for name in found.values() if name not in FORCED_METRICS]

    def _all_hold(self, metric: str) -> bool:
        return not self.systems and all(
            run["evaluation"]["hash"] == self.test.evaluation["hash"]
            and code_of(run.metrics.get(metric, "")) == code_of(metric)
            and all(metric in record["metrics"] for record in run.variants)
            for run in self.runs.values()
        )

    def _main_metric(self) -> str:
        metric = self.main or self.metrics[self.test.metric]
        if metric in self.computable or self._all_hold(metric):
            return metric
        needs = "needs the models" if metric in FORCED_METRICS else "needs its code, given with --metric"
        if self.main:
            raise UsageError(f"{metric} {needs}, so it cannot score outputs. Choose another --metric.")
        other = kinds.classify([target for _, target in self.test.pairs]).metric
        self.cautions.append(f"The verdicts are on {METRICS[other].label}, since {metric} {needs}.")
        return other

    def _rows_of_runs(self, gatherer: Gatherer) -> Iterator[dict[str, Any]]:
        for label, run in self.runs.items():
            trained_on = run["data"].get("hashes", {}).get("train", "")
            for record in run.variants:
                row = gatherer.from_run(run, record, self.prefixes[label] + record["name"])
                row.setdefault("origin", {"run": label, "metric": run["metric"], "trained_on": trained_on})
                if self.first and run is not self.first:
                    row["parts"] = [*row["parts"], verdicts.RUN_PART + label]
                    if unlike_timing(self.first, run):
                        row["train_tokens_per_second"] = None
                        for entry in filter(None, [row, row.get("ensemble")]):
                            entry["decoding"] = None
                yield row

    def _cautions(self) -> Iterator[str]:
        yield from self.cautions
        for label, run in self.runs.items():
            prefix = self.prefixes[label]
            yield from (prefix + failed(failure) for failure in run["failures"])
            yield from run["cautions"]
            if self.first and run is not self.first:
                found = differences(self.first, run)
                yield from [f"{label} differs from the first run in: {'; '.join(found)}."] * bool(found)
                if unlike := unlike_timing(self.first, run):
                    yield f"{label}'s speeds are left out: it has a different {' and '.join(unlike)}."
                else:
                    yield "Each run was timed on its own, so speeds compare only roughly between runs."
        targets = self.test.form.of([texts[0] for texts in self.references.targets]) if self.systems else []
        for system in self.systems:
            yield from system.cautions(targets)
        if self.systems and isinstance(self.test.form.cleaner, Tutorial):
            yield "Outputs were cleaned as the references are: lower case, without accents or most marks."
        if not self.runs:
            yield from self.test.data["notes"]

    def _beam_metric(self) -> str | None:
        """A table by beam needs every row to have been decoded, and scored, alike."""
        ways = {
            (run["beam_metric"], *run["settings"]["beam"], run["evaluation"]["hash"])
            for run in self.runs.values()
        }
        alike = len(ways) == 1 and not self.systems and ways.pop()[-1] == self.test.evaluation["hash"]
        return self.first["beam_metric"] if self.first and alike else None

    def _lengths(self) -> list[int] | None:
        """None if the runs' own buckets hold for this table."""
        ours = self.metric, self.test.evaluation["hash"]
        if not self.systems and all(
            (r["metric"], r["evaluation"]["hash"]) == ours for r in self.runs.values()
        ):
            return None
        sources = self.references.sources
        if not self.test.data.get("has_sources", True):
            return []
        tokenizer = suited_tokenizer("auto", sources)
        return [len(tokenizer.split(source)) for source in sources]

    def _signatures(self) -> dict[str, str]:
        case = "case:lc" if "case" in self.test.form.ignored else "case:mixed"
        return {name: text.replace("case:mixed", case) for name, text in self.references.signatures().items()}

    def conclude(self, folder: Path) -> Results:
        shutil.rmtree(folder / ROWS, ignore_errors=True)
        gatherer = Gatherer(
            self.test, self.references, self.metrics, self.computable, folder, self.metric, self._lengths()
        )
        rows = [*self._rows_of_runs(gatherer), *map(gatherer.from_system, self.systems)]
        rows.sort(key=lambda row: row["name"] != self.baseline)
        if other := [row["name"] for row in rows if not comparable(self.metric, row, rows[0])]:
            raise UsageError(
                f"{other[0]} has other target tokens, so its {METRICS[self.metric].label} cannot be "
                "compared with the others'. Choose another --metric."
            )
        references, first = self.references, self.first
        write_references(folder, self.test.evaluation["split"], references.sources, references.targets)
        settings = first["settings"] if first else {"beam": []}
        extra = [*settings.get("extra_metrics", ()), *self.asked]
        values = {
            "compared": [str(run.folder) for run in self.runs.values()],
            "data": self.test.data,
            "settings": settings | {"extra_metrics": [m for m in dict.fromkeys(extra) if m != self.metric]},
            "toolkit": first["toolkit"] if first else "",
            "baseline": self.baseline,
            "evaluation": self.test.evaluation | {"sources": len(references.sources)},
            "metric": self.metric,
            "beam_metric": self._beam_metric(),
            "plugin_metrics": {
                k: m.to_json() for k, m in self.metrics.items() if isinstance(m, PluginMetric)
            },
            "speed": first["speed"] if first else None,
            "signatures": self._signatures(),
            "environment": first["environment"] if first else provenance.environment(["sacrebleu"]),
            "variants": rows,
            "failures": [],
            "cautions": list(dict.fromkeys(self._cautions())),
            "runs": {},
        }
        results = Results.of(values, folder, self.metrics.values())
        results["comparisons"] = verdicts.of_rows(results)
        results["samples"] = provenance.samples(references, results)
        return results

"""`compare`: runs and other systems' outputs in one table, with a run's intervals and verdicts."""

import atexit
import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from s2sbench import settings as options
from s2sbench.data.outputs import IGNORABLE
from s2sbench.data.tokenizers import Tutorial
from s2sbench.errors import UsageError, unknown
from s2sbench.experiment import provenance, suite, verdicts
from s2sbench.experiment.gathering import ROWS, Gatherer
from s2sbench.experiment.systems import Source, System, for_data_set, parse_outputs, split_paths
from s2sbench.experiment.testset import TestSet, find_test_set, suited_tokenizer
from s2sbench.measure.accuracy import References, parse_metric
from s2sbench.report import notebook
from s2sbench.report.compare import differences, refuse_other_test_data, unlike_timing
from s2sbench.report.rows import comparable
from s2sbench.store import files
from s2sbench.store.claims import claimed
from s2sbench.store.metrics import FORCED_METRICS, METRICS, PluginMetric, code_of
from s2sbench.store.references import write_references
from s2sbench.store.results import RESULTS, Results
from s2sbench.text import kinds
from s2sbench.values import convert, split_list

MOST_ROWS = 1000
Run = Results | str | os.PathLike[str]


def _labels(runs: Sequence[Results]) -> list[str]:
    """The shortest ends of their paths that tell the runs apart."""
    paths = [run.folder.resolve().parts for run in runs]
    for count in range(1, max(map(len, paths), default=0) + 1):
        if len(set(labels := ["/".join(parts[-count:]) for parts in paths])) == len(runs):
            return labels
    return [str(number) for number in range(1, len(runs) + 1)]


@dataclass
class _Table:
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
            yield from (prefix + f"{f['variant']} FAILED: {f['error']}" for f in run["failures"])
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


@dataclass(frozen=True)
class _Request:
    runs: dict[str, Results]
    outputs: dict[str, list[Source]]
    references: list[Path]
    ignored: list[str]
    given: dict[str, Any]

    def _table(
        self, runs: dict[str, Results], outputs: dict[str, list[Source]], given: Mapping[str, Any]
    ) -> _Table:
        if empty := [run.folder for run in runs.values() if not run.variants]:
            raise UsageError(f"{empty[0]} has no row that finished.")
        test = find_test_set(next(iter(runs.values()), None), given, self.references).ignoring(self.ignored)
        systems = [System.read(name, each, test, given.get("encoding")) for name, each in outputs.items()]
        return _Table(runs, test, systems, given)

    def tables(self) -> dict[str, _Table]:
        """By the name of each data set's directory; under '' if there is just one."""
        named = suite.data_sets(self.given)
        first = next(iter(self.runs.values()), None)
        if first and (len(first["runs"]) != len(named) and (named or self.given.keys() & _DATA)):
            raise UsageError(f"{first.folder} has other data sets. Leave the test data out to use its own.")
        names = list(first["runs"] if first else named)
        if not names:
            return {"": self._table(self.runs, self.outputs, self.given)}
        if self.references:
            raise UsageError("--references suits one data set. For several, repeat --test or --test-target.")
        members = {label: list(run.runs().values()) for label, run in self.runs.items()}
        settings = list(named.values()) or [self.given] * len(names)
        return {
            name: self._table(
                {label: each[i] for label, each in members.items()},
                for_data_set(self.outputs, name),
                settings[i],
            )
            for i, name in enumerate(names)
        }


_DATA = {"task", *options.FILE_SETTINGS}


def _folder(out: Path | None, runs: Sequence[Results]) -> Path:
    if out is None:
        out = Path(tempfile.mkdtemp(prefix="s2sbench-"))
        atexit.register(shutil.rmtree, out, ignore_errors=True)
    if any(run.folder.resolve().is_relative_to(out.resolve()) for run in runs):
        raise UsageError(f"{out} holds what is being compared. Choose another --out.")
    return out


def _save(results: Results, with_page: bool) -> notebook.Results:
    if with_page:
        return notebook.publish(results)
    files.write_json(results.folder / RESULTS, results)
    return notebook.Results(results, results.folder, results.metrics.values())


def compare(
    *runs: Run | Sequence[Run],
    outputs: Mapping[str, Any] | Sequence[str] | str = (),
    references: Any = (),
    ignore: Sequence[str] | str = (),
    **settings: Any,
) -> notebook.Results:
    """One table of runs and of other systems' `outputs`: by name, a file or a list of texts for each seed.

    The settings are the flags of `s2sbench compare`, with underscores. Without `out`, the results' folder
    lasts as long as this process.
    """
    if extra := settings.keys() - set(options.COMPARISON_SETTINGS):
        raise unknown("setting of compare", min(extra), options.COMPARISON_SETTINGS)
    listed = [run for item in runs for run in (item if isinstance(item, list | tuple) else [item])]
    read = [run if isinstance(run, Results) else Results.read(convert("a run", run, Path)) for run in listed]
    ignored = split_list(ignore) if isinstance(ignore, str) else list(ignore)
    if wrong := set(ignored) - set(IGNORABLE):
        raise unknown("value for --ignore", min(wrong), IGNORABLE)
    given, systems = options.given(settings, several=True), parse_outputs(outputs)
    if not (read or systems):
        raise UsageError("name a run, or give --outputs NAME=FILE.")
    for run in read[1:]:
        refuse_other_test_data(read[0], run)
    by_label = dict(zip(_labels(read), read, strict=True))
    tables = _Request(by_label, systems, split_paths(references), ignored, given).tables()

    folder, with_page = _folder(given.get("out"), read), "out" in given
    with claimed(folder, {"data": "a comparison"}):
        for name in ("", *tables):
            (folder / name / RESULTS).unlink(missing_ok=True)  # Its files are about to be replaced.
        each = {name: _save(table.conclude(folder / name), with_page) for name, table in tables.items()}
        return each[""] if "" in each else _save(suite.average(each, {}, folder), with_page)

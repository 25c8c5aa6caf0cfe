"""`compare`: runs and other systems' outputs in one table, with a run's intervals and verdicts."""

import atexit
import os
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from s2sbench import settings as options
from s2sbench.data.outputs import IGNORABLE
from s2sbench.errors import UsageError, unknown
from s2sbench.experiment import suite
from s2sbench.experiment.comparison_table import ComparisonTable
from s2sbench.experiment.data_sets import split_by_data_set
from s2sbench.experiment.systems import SeedOutputs, System, for_data_set, parse_outputs, split_paths
from s2sbench.experiment.testset import find_test_set
from s2sbench.report import notebook
from s2sbench.report.compare import refuse_other_test_data
from s2sbench.store import files
from s2sbench.store.claims import claimed
from s2sbench.store.results import RESULTS, Results
from s2sbench.values import convert, split_list

Run = Results | str | os.PathLike[str]


def _labels(runs: Sequence[Results]) -> list[str]:
    """The shortest ends of their paths that tell the runs apart."""
    paths = [run.folder.resolve().parts for run in runs]
    for count in range(1, max(map(len, paths), default=0) + 1):
        if len(set(labels := ["/".join(parts[-count:]) for parts in paths])) == len(runs):
            return labels
    return [str(number) for number in range(1, len(runs) + 1)]


@dataclass(frozen=True)
class _Request:
    runs: dict[str, Results]
    outputs: dict[str, list[SeedOutputs]]
    references: list[Path]
    ignored: list[str]
    given: dict[str, Any]

    def _table(
        self, runs: dict[str, Results], outputs: dict[str, list[SeedOutputs]], given: Mapping[str, Any]
    ) -> ComparisonTable:
        if empty := [run.folder for run in runs.values() if not run.variants]:
            raise UsageError(f"{empty[0]} has no row that finished.")
        test = find_test_set(next(iter(runs.values()), None), given, self.references).ignoring(self.ignored)
        systems = [System.read(name, each, test, given.get("encoding")) for name, each in outputs.items()]
        return ComparisonTable(runs, test, systems, given)

    def tables(self) -> dict[str, ComparisonTable]:
        """By the name of each data set's directory; under '' if there is just one."""
        named = split_by_data_set(self.given)
        first = next(iter(self.runs.values()), None)
        if first and (
            len(first["runs"]) != len(named) and (named or self.given.keys() & options.DATA_SOURCES)
        ):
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

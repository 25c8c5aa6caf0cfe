"""A run's results: the contents of results.json, and where they lie."""

import copy
import hashlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Self

from s2sbench.errors import UsageError, unknown
from s2sbench.settings import DECODING_SETTINGS
from s2sbench.store import files, runs
from s2sbench.store.metrics import METRICS, PluginMetric, code_of
from s2sbench.store.migrations import current_results
from s2sbench.store.records import Comparison, VariantRecord

RESULTS = "results.json"
_PATHS = "model", "hypotheses", "statistics"  # Of a seed or an ensemble, relative to the results.


class Results(dict[str, Any]):
    """The dictionary that results.json holds; docs/files.md describes it."""

    def __init__(self, values: dict[str, Any], folder: Path, with_code: Iterable[str] = ()) -> None:
        """`with_code` are metrics that can be computed. The other plugins' can only be shown."""
        super().__init__({"format": files.FORMAT} | values)
        self.folder = folder
        stored = map(PluginMetric.from_json, self.setdefault("plugin_metrics", {}).values())
        #: The name of each metric, which also looks up its scale.
        self.metrics: dict[str, str] = {str(name): name for name in (*METRICS, *stored, *with_code)}
        self.update({key: self.metrics[self[key]] for key in ("metric", "beam_metric") if self.get(key)})

    @classmethod
    def read(cls, location: str | Path) -> Self:
        """From a run's folder, or from a results file."""
        path = Path(location) if Path(location).is_file() else Path(location, RESULTS)
        return cls(current_results(files.read_json(path)), path.parent)

    @classmethod
    def of(cls, values: dict[str, Any], folder: Path, with_code: Iterable[str] = ()) -> Self:
        """Just as they will read back."""
        return cls(files.from_json(files.to_json(values).encode(), RESULTS), folder, with_code)

    @property
    def variants(self) -> list[VariantRecord]:
        return self["variants"]

    @property
    def comparisons(self) -> list[Comparison]:
        return self["comparisons"]

    @property
    def sources(self) -> int:
        """How many were decoded. A source with several references is in several pairs."""
        if "sources" in self["evaluation"]:
            return self["evaluation"]["sources"]
        if self["runs"]:  # Earlier versions did not store the count.
            return sum(run.sources for run in self.runs().values())
        bins = self.variants[0]["by_length"] if self.variants else []
        return sum(int(part["sentences"]) for part in bins) or self["evaluation"]["pairs"]

    def against_baseline(self) -> dict[str, Comparison]:
        """By variant."""
        return {c["variant"]: c for c in self.comparisons if c["against"] == self["baseline"]}

    def variant(self, name: str) -> VariantRecord:
        for variant in self.variants:
            if variant["name"] == name:
                return variant
        raise unknown("variant", name, (variant["name"] for variant in self.variants))

    def model(self, variant: str, seed: int = 0) -> Path:
        """A model directory, for `s2sbench.load`. `seed` counts from the run's first."""
        if self["runs"]:
            raise UsageError(
                f"each data set has its own models. Ask one of `.runs()`: {', '.join(self['runs'])}."
            )
        if "outputs" in self.variant(variant):
            raise UsageError(f"{variant} is another system's outputs, and has no model here.")
        return self.folder / self.variant(variant)["seeds"][seed]["model"]

    def runs(self) -> dict[str, Self]:
        """Of a suite: each data set's own results."""
        return {name: self.read(self.folder / folder) for name, folder in self["runs"].items()}

    def conditions(self) -> list[Any]:
        """Rows can share a table only if these are the same."""
        decoding = [self["settings"].get(name) for name in (*DECODING_SETTINGS, "ensemble")]
        return [
            self["toolkit"],
            self["evaluation"]["hash"],
            self["metric"],
            code_of(self["metric"]),
            decoding,
        ]

    def _contents(self) -> set[tuple[str, Any]]:
        models = {(v["name"], seed.get("model", seed["seed"])) for v in self.variants for seed in v["seeds"]}
        return models | {(name, code_of(name)) for name in self.metrics.values()}

    def write(self) -> None:
        """Results that this would lose, in whole or in part, go to `earlier/` first."""
        if (self.folder / RESULTS).exists():
            try:
                old = Results.read(self.folder)
            except UsageError:  # Damaged, so there is nothing to keep.
                old = self
            if old.variants and (old.conditions() != self.conditions() or old._contents() - self._contents()):
                old.set_aside()
        files.write_json(self.folder / RESULTS, self)

    def set_aside(self) -> None:
        """Copies them to a folder in `earlier/`, with all that `report` and `evaluate` read."""
        moved = copy.deepcopy(dict(self))
        for variant in moved["variants"]:
            for entry in (*variant["seeds"], variant.get("ensemble", {})):
                entry |= {key: f"../../{entry[key]}" for key in _PATHS if key in entry}
        moved["runs"] = {name: f"../../{folder}" for name, folder in moved["runs"].items()}
        content = files.to_json(moved)
        name = f"{self['environment']['date'][:10]}-{hashlib.sha256(content.encode()).hexdigest()[:8]}"
        aside = self.folder / "earlier" / name
        runs.write_settings(aside, self["settings"])
        for pattern in (runs.EXPERIMENT, "*.source.txt", "*.reference*.txt", "data/[!.]*"):
            for path in self.folder.glob(pattern):
                files.write(aside / path.relative_to(self.folder), files.read(path))
        files.write(aside / RESULTS, content)


def shared_metrics(first: Results, *others: Results) -> dict[str, str]:
    """Those of `first.metrics` that the others have too, computed by the same code."""
    return {
        key: name
        for key, name in first.metrics.items()
        if all(key in other.metrics and code_of(other.metrics[key]) == code_of(name) for other in others)
    }

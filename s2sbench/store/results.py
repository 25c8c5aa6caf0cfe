"""A run's results: the contents of results.json, and where they lie."""

from pathlib import Path
from typing import Any, NamedTuple

from s2sbench.errors import unknown
from s2sbench.store import files


class Scale(NamedTuple):
    """How a metric is shown and compared."""

    label: str
    factor: int = 1  # Shares are shown in per cent.
    sign: int = 1  # −1 if lower is better.

    @property
    def heading(self) -> str:
        return self.label + " %" * (self.factor == 100)


METRICS = {
    "exact_match": Scale("exact match", 100),
    "token_accuracy": Scale("token accuracy", 100),
    "perplexity": Scale("perplexity", sign=-1),
    "bleu": Scale("BLEU"),
    "chrf": Scale("chrF"),
    "word_error": Scale("word error", 100, -1),
    "token_error": Scale("token error", 100, -1),
}


class Results(dict[str, Any]):
    """The dictionary that results.json holds; docs/files.md describes it."""

    def __init__(self, values: dict[str, Any], folder: Path) -> None:
        super().__init__({"format": files.FORMAT} | values)
        self.folder = folder

    @classmethod
    def read(cls, location: str | Path) -> "Results":
        """From a run's folder, or from a results file."""
        path = Path(location) if Path(location).is_file() else Path(location, "results.json")
        return cls(files.read_json(path), path.parent)

    def write(self) -> None:
        files.write_json(self.folder / "results.json", self)

    def variant(self, name: str) -> dict[str, Any]:
        for variant in self["variants"]:
            if variant["name"] == name:
                return variant
        raise unknown("variant", name, (variant["name"] for variant in self["variants"]))

    def model(self, variant: str, seed: int = 0) -> Path:
        """A model directory, for `s2sbench.load`."""
        return self.folder / self.variant(variant)["seeds"][seed]["model"]

"""A run's results: the contents of results.json, and where they lie."""

from pathlib import Path
from typing import Any

from s2sbench.errors import unknown
from s2sbench.store import files

#: name: (label, factor for display, +1 if higher is better)
METRICS = {
    "exact_match": ("exact match", 100, 1),
    "token_accuracy": ("token accuracy", 100, 1),
    "perplexity": ("perplexity", 1, -1),
    "bleu": ("BLEU", 1, 1),
    "chrf": ("chrF", 1, 1),
    "word_error": ("word error", 100, -1),
    "token_error": ("token error", 100, -1),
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

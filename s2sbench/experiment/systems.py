"""The systems that `--outputs` names: their files, and what a reader should know of them."""

import glob
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from s2sbench.data.lines import read_lines
from s2sbench.data.outputs import mismatches
from s2sbench.errors import UsageError
from s2sbench.experiment.testset import TestSet

DATA_SET = "{data}"  # In a file's name, it stands for each data set of a suite.
SeedOutputs = Path | Sequence[str]  # One seed's outputs: a file, or the texts themselves.


def split_paths(files: Any) -> list[Any]:
    """Commas part several files, unless they are in the name of one."""
    if not isinstance(files, str | os.PathLike):
        return [Path(item) if isinstance(item, str | os.PathLike) else item for item in files]
    return [Path(files)] if os.path.isfile(files) else [Path(p) for p in os.fspath(files).split(",") if p]


def _may_exist(path: Path) -> bool:
    return bool(glob.glob(glob.escape(str(path)).replace(DATA_SET, "*")))


def _name_and_files(text: str) -> tuple[str, str]:
    """Either may hold an equals sign, as in `cell=gru=out/beam=1.txt`."""
    ways = [(text[:i], text[i + 1 :]) for i, character in enumerate(text) if character == "="]
    if not ways:
        raise UsageError(f"cannot read --outputs {text}. Write NAME=FILE, or NAME=FILE,FILE for two seeds.")
    return next((way for way in ways if any(map(_may_exist, split_paths(way[1])[:1]))), ways[0])


def parse_outputs(outputs: Mapping[str, Any] | Sequence[str] | str) -> dict[str, list[SeedOutputs]]:
    items = [outputs] if isinstance(outputs, str) else outputs
    found: dict[str, list[SeedOutputs]] = {}
    for name, files in items.items() if isinstance(items, Mapping) else map(_name_and_files, items):
        if name in found:
            raise UsageError(f"--outputs names {name} twice. Give its seeds together: {name}=FILE,FILE.")
        found[name] = split_paths(files)
        if not (isinstance(name, str) and name.strip() and found[name]):
            raise UsageError("each system of --outputs needs a name and a file: NAME=FILE.")
    return found


def _is_template(source: SeedOutputs) -> bool:
    return isinstance(source, Path) and DATA_SET in str(source)


def for_data_set(outputs: Mapping[str, list[SeedOutputs]], name: str) -> dict[str, list[SeedOutputs]]:
    if plain := [system for system, sources in outputs.items() if not all(map(_is_template, sources))]:
        raise UsageError(
            f"there are several data sets, so the files of {plain[0]} need {DATA_SET} in their names. "
            f"It stands for each data set's name, such as {name}."
        )
    return {
        system: [Path(str(source).replace(DATA_SET, name)) for source in sources]
        for system, sources in outputs.items()
    }


@dataclass(frozen=True)
class System:
    name: str
    files: list[str]
    seeds: list[list[str]]  # Each has an output for each distinct source.

    @classmethod
    def read(cls, name: str, sources: Sequence[SeedOutputs], test: TestSet, encoding: str | None) -> "System":
        files, seeds, alignment = [], [], test.alignment()
        for i, source in enumerate(sources):
            files.append(str(source) if isinstance(source, Path) else f"seed {i} of {name}")
            lines = read_lines(source, encoding) if isinstance(source, Path) else list(source)
            if not all(isinstance(line, str) for line in lines):
                raise UsageError(f"{files[-1]} must be a file's name, or a list of texts.")
            seeds.append(test.form.of(alignment.answers(lines, files[-1])))
        return cls(name, files, seeds)

    def cautions(self, references: Sequence[str]) -> Iterator[str]:
        for outputs in self.seeds:
            yield from (f"{self.name}: {problem}." for problem in mismatches(outputs, references))
        if blank := sum(outputs.count("") for outputs in self.seeds):
            total = sum(map(len, self.seeds))
            yield f"{self.name}: {blank:,} of {total:,} outputs are blank, and count as wrong."
        if any(outputs in self.seeds[:i] for i, outputs in enumerate(self.seeds)):
            yield f"{self.name}: two files hold the same outputs. A copy hides seed noise."

"""A few sentences' attention maps, in an optional file beside a model's outputs."""

from pathlib import Path
from typing import TypedDict

from s2sbench.store import files


class AttentionMap(TypedDict):
    line: int  # Of the sources and the outputs, counted from 0.
    source: list[str]  # The tokens as the encoder read them, after the transforms.
    output: list[str]
    weights: list[list[int]]  # [output, source], in per cent.


class Attention(TypedDict):
    maps: list[AttentionMap]
    error: str  # Why a decoder that exposes its attention has no maps.


def _path(hypotheses: Path) -> Path:
    return hypotheses.with_name(hypotheses.name.replace("hypotheses", "attention")).with_suffix(".json")


def write_attention(hypotheses: Path, attention: Attention | None) -> None:
    if attention:
        files.write_json(_path(hypotheses), dict(attention), None)


def read_attention(hypotheses: Path) -> Attention | None:
    if not _path(hypotheses).exists():
        return None
    stored = files.read_json(_path(hypotheses))
    return Attention(maps=stored["maps"], error=stored["error"])

"""The settings that say which pairs are read, and how they become ids."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from s2sbench import limits
from s2sbench.values import option

TokenizerName = Literal["auto", "words", "spaces", "chars", "jamo", "tagged", "sentencepiece", "tutorial"]


@dataclass(frozen=True)
class DataSettings:
    task: str | None = option(None, "One of `s2sbench tasks`, or FILE.py:name. Default: addition.")
    train: Path | None = option(None, "A file of pairs: TSV, CSV, JSON, Parquet or xlsx, compressed or not.")
    valid: Path | None = option(None, "Validation pairs. Default: cut from the training pairs.")
    test: Path | None = option(None, "Test pairs. Default: cut from the training pairs.")
    train_source: Path | None = option(None, "Training sources, one a line.")
    train_target: Path | None = option(None, "Training targets, one a line.")
    valid_source: Path | None = option(None, "Validation sources, one a line.")
    valid_target: Path | None = option(None, "Validation targets, one a line.")
    test_source: Path | None = option(None, "Test sources, one a line.")
    test_target: Path | None = option(None, "Test targets, one a line.")
    swap: bool = option(False, "Source and target change places.")
    max_pairs: int | None = option(None, "Use only the first N pairs of the training file.", 1)
    separator: str | None = option(None, "What stands between columns, such as ';', 'tab' or 'space'.")
    columns: tuple[str, ...] = option((), "Source and target columns, by name or number; 1+3,2 joins two.")
    header: bool | None = option(None, "Whether the first row names the columns.")
    quoting: bool | None = option(None, "Whether quotation marks enclose fields, as in CSV.")
    encoding: str | None = option(None, "The files' encoding. Default: UTF-8.")
    sheet: str | None = option(None, "The sheet to read, where a workbook has several.")
    split: Literal["source", "random"] = option("source", "Keep each source on one side, or split by pair.")
    source_tokenizer: TokenizerName = option("auto", "How sources become tokens.")
    target_tokenizer: TokenizerName = option("auto", "How targets become tokens.")
    source_vocabulary: int | None = option(None, "Keep the N most frequent tokens.", 1, limits.VOCABULARY)
    target_vocabulary: int | None = option(None, "Keep the N most frequent tokens.", 1, limits.VOCABULARY)
    min_count: int = option(1, "Keep tokens seen at least N times.", 1)
    recipe: Literal["tutorial", "sutskever"] | None = option(None, "A published set of defaults.")

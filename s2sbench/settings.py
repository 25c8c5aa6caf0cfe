"""Every setting of a run, declared once for the command line, Python and TOML files."""

import math
import tomllib
from collections.abc import Mapping
from dataclasses import Field, dataclass, field, fields
from pathlib import Path
from typing import Any, Literal, TypeVar

from s2sbench import limits
from s2sbench._core import MAX_BEAM, MAX_THREADS
from s2sbench.errors import UsageError, unknown
from s2sbench.values import convert

Cell = Literal["lstm", "gru", "rnn"]
Metric = Literal["exact_match", "token_accuracy", "bleu", "chrf", "word_error", "token_error"]
TokenizerName = Literal["auto", "words", "spaces", "chars", "sentencepiece", "tutorial"]
Group = TypeVar("Group")
DEFAULT_BEAM, DEFAULT_BATCH = 5, 64  # Of decoding.


def _option(default: Any, text: str, low: float = -math.inf, high: float = math.inf) -> Any:
    return field(default=default, metadata={"help": text, "range": (low, high)})


@dataclass(frozen=True)
class DataSettings:
    task: str | None = _option(None, "A named task; `s2sbench tasks` lists them. Default: addition.")
    train: Path | None = _option(None, "A file of pairs: TSV, CSV or JSON Lines, zipped or not.")
    valid: Path | None = _option(None, "Validation pairs. Default: cut from the training pairs.")
    test: Path | None = _option(None, "Test pairs. Default: cut from the training pairs.")
    train_source: Path | None = _option(None, "Training sources, one a line.")
    train_target: Path | None = _option(None, "Training targets, one a line.")
    valid_source: Path | None = _option(None, "Validation sources, one a line.")
    valid_target: Path | None = _option(None, "Validation targets, one a line.")
    test_source: Path | None = _option(None, "Test sources, one a line.")
    test_target: Path | None = _option(None, "Test targets, one a line.")
    swap: bool = _option(False, "Source and target change places.")
    max_pairs: int | None = _option(None, "Use only the first N pairs of the training file.", 1)
    separator: str | None = _option(None, "What stands between columns, such as ';' or 'tab'.")
    columns: tuple[str, ...] = _option((), "The source and target columns, by name or number from 1.")
    header: bool | None = _option(None, "Whether the first row names the columns.")
    quoting: bool | None = _option(None, "Whether quotation marks enclose fields, as in CSV.")
    encoding: str | None = _option(None, "The files' encoding, where detection fails.")
    split: Literal["source", "random"] = _option("source", "Keep each source on one side, or split by pair.")
    source_tokenizer: TokenizerName = _option("auto", "How sources become tokens.")
    target_tokenizer: TokenizerName = _option("auto", "How targets become tokens.")
    source_vocabulary: int | None = _option(None, "Keep the N most frequent tokens.", 1, limits.VOCABULARY)
    target_vocabulary: int | None = _option(None, "Keep the N most frequent tokens.", 1, limits.VOCABULARY)
    min_count: int = _option(1, "Keep tokens seen at least N times.", 1)
    recipe: Literal["tutorial", "sutskever"] | None = _option(None, "A published set of defaults.")


@dataclass(frozen=True)
class ModelSettings:
    embed: int = _option(256, "Embedding width.", 1, 16_384)
    hidden: int = _option(256, "Cells in a layer.", 1, 16_384)
    layers: int = _option(1, "Recurrent layers in the encoder, and in the decoder.", 1, 32)
    cell: Cell = _option("lstm", "The recurrent cell.")
    dropout: float = _option(0.0, "Dropout on embeddings and between layers.", 0, 0.99)
    init_range: float | None = _option(None, "Draw all weights uniformly from ±X, not as torch does.", 0)


@dataclass(frozen=True)
class TrainSettings:
    epochs: float = _option(10.0, "Passes over the training pairs.", 0.001)
    batch_size: int = _option(128, "Pairs in a training step.", 1)
    bucket: int = _option(100, "Sort by length within pools of N batches; 1 does not sort.", 1)
    optimizer: Literal["adam", "sgd"] = _option("adam", "The optimiser.")
    learning_rate: float = _option(1e-3, "The learning rate.", 0)
    halve_after: float | None = _option(None, "Halve the rate every half epoch after epoch X.", 0)
    loss_per: Literal["token", "sentence"] = _option("token", "What the summed loss is divided by.")
    clip: float = _option(5.0, "The cap on the gradient's norm.", 1e-9)
    average: float = _option(0.08, "Average the weights over this share of the latest steps.", 0, 1)
    patience: int | None = _option(None, "Stop after N epochs without a better validation score.", 1)
    metric: Metric = _option("bleu", "The main metric: it picks the epoch and decides verdicts.")
    train_precision: Literal["auto", "fp32", "bf16"] = _option("auto", "auto is bf16 where hardware has it.")


@dataclass(frozen=True)
class RunSettings:
    plugins: tuple[str, ...] = _option((), "Compare every combination of these plugins.")
    variants: tuple[str, ...] = _option((), "Compare exactly these, such as baseline,reverse+peeky.")
    baseline: str | None = _option(None, "The variant that the others are set against.")
    seeds: int = _option(3, "Models trained for each variant.", 1, 100)
    match_parameters: bool = _option(False, "Size each variant to the baseline's parameter count.")
    beam: tuple[int, ...] = _option(
        (DEFAULT_BEAM,), "Beam size; further sizes add a table by beam.", 1, MAX_BEAM
    )
    length_penalty: float = _option(0.0, "Rank outputs by score / length^X.", 0, 10)
    ensemble: bool = _option(False, "Add a row for each variant's seeds decoding together.")
    evaluate_on: Literal["test", "valid"] = _option("test", "The split to report.")
    out: Path | None = _option(None, "The run's folder. Default: runs/DATA-HASH.")
    device: str = _option("auto", "auto, cpu, cuda or cuda:N.")
    threads: int | None = _option(None, "CPU threads for the whole run. Default: all cores.", 1, MAX_THREADS)
    executor: Literal["local", "ray"] = _option("local", "Where jobs run; ray reads $RAY_ADDRESS.")


GROUPS = {"Data": DataSettings, "Model": ModelSettings, "Training": TrainSettings, "Run": RunSettings}
FIELDS: dict[str, Field[Any]] = {f.name: f for group in GROUPS.values() for f in fields(group)}
#: Those whose defaults follow the task or the data.
SUITED = ("embed", "hidden", "layers", "dropout", "epochs", "batch_size", "bucket", "metric", "min_count")
#: Those that `evaluate` takes.
EVALUATION_SETTINGS = (
    "test", "test_source", "test_target", "swap", "separator", "columns", "header", "quoting", "encoding",
    "plugins", "beam", "length_penalty", "ensemble", "evaluate_on", "device", "threads",
)  # fmt: skip

#: Ways to say one thing. A flag of one way overrides the others in a file.
_ALTERNATIVES = (
    (("plugins",), ("variants",)),
    (("task",), ("train",), ("train_source", "train_target")),
    (("valid",), ("valid_source", "valid_target")),
    (("test",), ("test_source", "test_target")),
)

RECIPES: dict[str, dict[str, Any]] = {
    "tutorial": {
        "source_tokenizer": "tutorial", "target_tokenizer": "tutorial", "split": "random",
        "embed": 256, "hidden": 256, "layers": 1, "dropout": 0.0, "epochs": 14, "batch_size": 128,
    },
    "sutskever": {
        "source_vocabulary": 160_000, "target_vocabulary": 80_000,
        "embed": 1000, "hidden": 1000, "layers": 4, "dropout": 0.0, "init_range": 0.08,
        "optimizer": "sgd", "learning_rate": 0.7, "halve_after": 5, "epochs": 7.5,
        "batch_size": 128, "bucket": 100, "loss_per": "sentence", "clip": 5, "average": 0, "beam": (12,),
    },
}  # fmt: skip


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _from_file(path: Path) -> dict[str, Any]:
    try:
        values = {key.replace("-", "_"): v for key, v in tomllib.loads(path.read_text("utf-8-sig")).items()}
    except (OSError, ValueError) as error:
        raise UsageError(f"cannot read the settings in {path}: {error}") from error
    return {k: path.parent / v if isinstance(v, Path) else v for k, v in given(values).items()}


def given(values: Mapping[str, Any]) -> dict[str, Any]:
    """The user's settings, checked. `config` names a TOML file of more; None means not given."""
    found = _from_file(Path(values["config"])) if values.get("config") else {}
    for ways in _ALTERNATIVES:
        if any(values.get(name) for way in ways for name in way):
            overridden = [name for way in ways if not any(map(values.get, way)) for name in way]
            found = {name: value for name, value in found.items() if name not in overridden}
    for name, value in values.items():
        if name != "config" and name not in FIELDS:
            raise unknown("setting", name, FIELDS)
        if name != "config" and value is not None:
            found[name] = convert(flag(name), value, FIELDS[name].type, *FIELDS[name].metadata["range"])
    return found


def build(group: type[Group], *layers: Mapping[str, Any]) -> Group:
    """One group of settings from layers of values, the first that has a name winning."""
    names = [f.name for f in fields(group)]  # type: ignore[arg-type]
    return group(**given({n: next((layer[n] for layer in layers if n in layer), None) for n in names}))

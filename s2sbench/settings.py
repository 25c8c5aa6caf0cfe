"""Every setting of a run, declared once for the command line, Python and TOML files."""

import tomllib
from collections.abc import Mapping
from dataclasses import Field, dataclass, fields
from pathlib import Path
from typing import Any, Literal, TypeVar

from s2sbench import limits
from s2sbench._core import MAX_BEAM, MAX_LENGTH, MAX_THREADS
from s2sbench.errors import UsageError, unknown
from s2sbench.plugins import objects
from s2sbench.values import convert, option

Cell = Literal["lstm", "gru", "rnn"]
TokenizerName = Literal["auto", "words", "spaces", "chars", "jamo", "tagged", "sentencepiece", "tutorial"]
Group = TypeVar("Group")
DEFAULT_BEAM, DEFAULT_BATCH = 5, 64  # Of decoding.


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


@dataclass(frozen=True)
class ModelSettings:
    embed: int = option(256, "Embedding width.", 1, 16_384)
    hidden: int = option(256, "Cells in a layer.", 1, 16_384)
    layers: int = option(1, "Recurrent layers in the encoder, and in the decoder.", 1, 32)
    cell: Cell = option("lstm", "The recurrent cell.")
    dropout: float = option(0.0, "Dropout on embeddings and between layers.", 0, 0.99)
    init_range: float | None = option(None, "Draw all weights uniformly from ±X, not as torch does.", 0)


@dataclass(frozen=True)
class TrainSettings:
    epochs: float = option(10.0, "Passes over the training pairs.", 0.001)
    batch_size: int = option(128, "Pairs in a training step.", 1)
    bucket: int = option(100, "Sort by length within pools of N batches; 1 does not sort.", 1)
    optimizer: Literal["muon", "adam", "sgd"] = option("muon", "muon has AdamW beside it.")
    learning_rate: float | None = option(None, "Fixes the rate. Default: tuned for each variant.", 0)
    schedule: Literal["constant", "linear"] = option(
        "constant", "linear warms up, and falls to 0 over the second half."
    )
    weight_decay: float = option(0.0, "Weights shrink by X times the rate at each step.", 0, 10)
    label_smoothing: float = option(0.0, "The share of a label spread over all tokens.", 0, 0.9)
    halve_after: float | None = option(None, "Halve the rate every half epoch after epoch X.", 0)
    loss_per: Literal["token", "sentence"] = option("token", "What the summed loss is divided by.")
    clip: float = option(5.0, "The cap on the gradient's norm.", 1e-9)
    average: float = option(0.08, "Average the weights over this share of the latest steps.", 0, 1)
    patience: int | None = option(None, "Stop after N epochs without a better validation score.", 1)
    metric: str = option(
        "bleu",
        "The main metric: it picks the epoch and decides verdicts. One of exact_match, token_accuracy, bleu, "
        "chrf, word_error, token_error and phone_error, or a plugin.",
    )
    train_precision: Literal["auto", "fp32", "bf16"] = option("auto", "auto is bf16 where hardware has it.")

    @property
    def rate(self) -> float:
        """The learning rate; if none is set, the one that tuning starts from."""
        default = 0.008 if self.optimizer == "muon" else 0.001
        return default if self.learning_rate is None else self.learning_rate


@dataclass(frozen=True)
class RunSettings:
    plugins: tuple[str, ...] = option((), "Compare every combination of these plugins.")
    variants: tuple[str, ...] = option((), "Compare exactly these: baseline,reverse+peeky,cell=gru.")
    vary: tuple[str, ...] = option((), "Cross the variants with these values, as rows: dropout=0,0.1,0.3.")
    tune: tuple[str, ...] = option((), "Search these values too, for each variant: dropout=0,0.1,0.3.")
    no_tune: bool = option(False, "Train at the default learning rate, without trials.")
    baseline: str | None = option(None, "The variant that the others are set against.")
    extra_metrics: tuple[str, ...] = option((), "Score by these metrics too, as further columns.")
    init_from: Path | None = option(None, "Start from this stored model's weights, sizes and tokens.")
    defaults: tuple[str, ...] = option((), "Settings that give way to a preset's own: hidden=128,layers=1.")
    seeds: int = option(3, "Models trained for each variant.", 1, 100)
    first_seed: int = option(0, "Count seeds from N, to repeat a run with fresh ones.", 0, 1_000_000)
    match_parameters: bool = option(False, "Size each variant to the baseline's parameter count.")
    beam: tuple[int, ...] = option(
        (DEFAULT_BEAM,), "Beam size; further sizes add a table by beam.", 1, MAX_BEAM
    )
    length_penalty: float = option(0.0, "Rank outputs by score / length^X.", 0, 10)
    max_len: int | None = option(None, "Most tokens in an output. Default: follows the data.", 1, MAX_LENGTH)
    ensemble: bool = option(False, "Add a row for each variant's seeds decoding together.")
    evaluate_on: Literal["test", "valid"] = option("test", "The split to report.")
    out: Path | None = option(None, "The run's folder. Default: runs/DATA-HASH.")
    device: str = option("auto", "auto, cpu, cuda or cuda:N.")
    threads: int | None = option(None, "CPU threads for the whole run. Default: all cores.", 1, MAX_THREADS)
    executor: Literal["local", "inline", "ray"] = option(
        "local", "Where jobs run. inline is this process, for debugging; ray reads $RAY_ADDRESS."
    )


GROUPS = {"Data": DataSettings, "Model": ModelSettings, "Training": TrainSettings, "Run": RunSettings}
FIELDS: dict[str, Field[Any]] = {f.name: f for group in GROUPS.values() for f in fields(group)}
#: Those whose defaults follow the task, the data or the optimiser.
SUITED = (
    "embed", "hidden", "layers", "dropout", "epochs", "batch_size", "bucket", "metric", "min_count",
    "schedule", "weight_decay", "label_smoothing",
)  # fmt: skip
FILE_SETTINGS = tuple(f.name for f in fields(DataSettings) if f.type == Path | None)
#: Those that say which pairs are read.
DATA_SOURCES = ("task", *FILE_SETTINGS)
#: Those that say how a file is read.
LAYOUT_SETTINGS = ("separator", "columns", "header", "quoting", "encoding", "sheet", "swap")
TOKEN_SETTINGS = (
    "source_tokenizer",
    "target_tokenizer",
    "source_vocabulary",
    "target_vocabulary",
    "min_count",
)
DECODING_SETTINGS = ("beam", "length_penalty", "max_len")
TUNABLE_SETTINGS = tuple(
    f.name
    for f in (*fields(ModelSettings), *fields(TrainSettings))
    if f.name not in ("metric", "train_precision")
)
#: Those in which a row may differ from its run. The others decide what all rows are judged on.
ROW_SETTINGS = (*TUNABLE_SETTINGS, "train_precision", *TOKEN_SETTINGS, *DECODING_SETTINGS)
#: Those that `evaluate` takes.
EVALUATION_SETTINGS = (
    "test", "test_source", "test_target", *LAYOUT_SETTINGS,
    "plugins", "extra_metrics", *DECODING_SETTINGS, "ensemble", "evaluate_on",
    "out", "device", "threads", "executor",
)  # fmt: skip
#: Those that `compare` takes.
COMPARISON_SETTINGS = (
    "task", "test", "test_source", "test_target", *LAYOUT_SETTINGS, "target_tokenizer",
    "metric", "extra_metrics", "baseline", "out",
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
        "optimizer": "adam",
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


def _from_file(path: Path, several: bool) -> dict[str, Any]:
    try:
        values = {key.replace("-", "_"): v for key, v in tomllib.loads(path.read_text("utf-8-sig")).items()}
    except (OSError, ValueError) as error:
        raise UsageError(f"cannot read the settings in {path}: {error}") from error

    def beside_it(value: Any) -> Any:
        if isinstance(value, list):
            return list(map(beside_it, value))
        return path.parent / value if isinstance(value, Path) else value

    return {name: beside_it(value) for name, value in given(values, several).items()}


def _paths(name: str, value: Any) -> Path | list[Path]:
    """Commas part several files, unless they are in the name of one."""
    items = value if isinstance(value, list | tuple) else [value]
    paths = [convert(flag(name), item, Path) for item in items]
    paths = [
        part for path in paths for part in ([path] if path.exists() else map(Path, str(path).split(",")))
    ]
    return paths[0] if len(paths) == 1 else paths


def _checked(name: str, value: Any, several: bool) -> dict[str, Any]:
    if name not in FIELDS:
        raise unknown("setting", name, FIELDS)
    if value is None or (name in FILE_SETTINGS and value in ([], ())):
        return {}
    if several and name in FILE_SETTINGS:
        return {name: _paths(name, value)}
    if name == "tune" and isinstance(value, bool):
        return {"no_tune": not value}
    if name in ("tune", "vary") and isinstance(value, Mapping):
        value = [f"{key}={','.join(map(str, values))}" for key, values in value.items()]
    if name in ("plugins", "variants", "extra_metrics", "task") and not isinstance(value, str):
        value = objects.as_texts(value)
    if name in ("metric", "baseline"):
        value = objects.as_text(value)
    if name in ("task", "tune", "vary") and isinstance(value, list | tuple):
        value = ",".join(map(str, value))
    return {name: convert(flag(name), value, FIELDS[name].type, *FIELDS[name].metadata["range"])}


def given(values: Mapping[str, Any], several: bool = False) -> dict[str, Any]:
    """The user's settings, checked. `config` names a TOML file of more; None means not given.

    With `several`, a setting that names a file may name a list of them: one for each data set.
    """
    found = _from_file(Path(values["config"]), several) if values.get("config") else {}
    for ways in _ALTERNATIVES:
        if any(values.get(name) for way in ways for name in way):
            overridden = [name for way in ways if not any(map(values.get, way)) for name in way]
            found = {name: value for name, value in found.items() if name not in overridden}
    for name, value in values.items():
        if name != "config":
            found |= _checked(name, value, several)
    return found


def build(group: type[Group], *layers: Mapping[str, Any]) -> Group:
    """One group of settings from layers of values, the first that has a name winning."""
    names = [f.name for f in fields(group)]  # type: ignore[arg-type]
    return group(**given({n: next((layer[n] for layer in layers if n in layer), None) for n in names}))

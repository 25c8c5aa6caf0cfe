"""The records within results.json. They are dictionaries, typed; docs/files.md describes them."""

from typing import Any, Literal, NotRequired, TypedDict

Verdict = Literal["gain", "loss", "unclear", "unknown"]
Curve = list[dict[str, float]]  # Each point has its epoch, the losses and the validation scores.
Trial = dict[str, Any]  # Its settings and epochs, and its validation score and loss: None if it diverged.


class Interval(TypedDict):
    mean: float
    low: float
    high: float


class Failure(TypedDict):
    variant: str
    error: str
    seed: NotRequired[int]


class Training(TypedDict):
    seconds: float
    tokens_per_second: float
    precision: str
    device: str
    threads: int
    note: str
    remote: bool
    best_epoch: float
    curve: Curve


class Tuning(TypedDict):
    trials: list[Trial]
    chosen: dict[str, Any]


class Seed(TypedDict):
    seed: int
    model: str  # These three paths are relative to the results.
    hypotheses: str
    statistics: str
    train: Training
    metrics: dict[str, float]


class Best(TypedDict):
    backend: str
    sentences_per_second: Interval


class DecodingSpeed(TypedDict):
    sentences_per_second: Interval
    against_baseline: Interval
    against_reference: Interval
    by_beam: dict[str, Interval]
    precision: str
    note: str
    backend: str
    best: Best  # The same again, but in results that timed all rows on one backend.
    refusal: NotRequired[str]  # Why it does not compile.


class Bucket(TypedDict):
    low: float  # Of the value that its sentences were grouped by.
    high: float
    sentences: int
    score: float
    interval: NotRequired[Interval]  # Of the score.


class Accuracy(TypedDict):
    metrics: dict[str, Interval]
    truncated: float | None
    by_beam: dict[str, float]
    by_length: list[Bucket]
    by_rarity: list[Bucket]


class Ensemble(Accuracy):
    statistics: str
    decoding: DecodingSpeed | None


class VariantRecord(Accuracy):
    name: str
    parts: list[str]
    changes: dict[str, Any]
    settings: dict[str, Any]  # The sizes that its models have, and any other default of its preset.
    plugins: list[dict[str, str]]
    target_tokens: str  # A hash. Figures by token compare only where it is the same.
    hidden: int
    parameters: int
    flops: dict[str, float]
    tuning: Tuning
    seeds: list[Seed]
    still_improving: bool
    collapsed: bool
    train_tokens_per_second: Interval | None
    decoding: DecodingSpeed | None
    kept: bool  # From an earlier run into the same folder.
    ensemble: NotRequired[Ensemble]
    origin: NotRequired[dict[str, str]]  # In a comparison: its run, that run's metric and its training data.
    outputs: NotRequired[list[str]]  # Of another system: its files. Then what needs a model is null.


class Learning(TypedDict):
    ratio: Interval | None
    p: float | None
    verdict: Verdict


class Comparison(TypedDict):
    variant: str
    against: str
    added: str
    difference: Interval
    p: float
    verdict: Verdict
    limited_by: str
    learning: Learning

"""Decoding held-out sources and judging the outputs: for validation, the score phase and the fixtures."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from s2sbench.decoding.loading import Member
from s2sbench.decoding.translator import Translator
from s2sbench.errors import UsageError
from s2sbench.measure.accuracy import TEXT_METRICS, References, Statistics, scores
from s2sbench.measure.forced import forced_statistics

_LOSS_TOLERANCE = 2e-3  # Devices and thread counts round differently.


@dataclass
class Decoded:
    outputs: list[str]
    statistics: Statistics
    truncated: float  # The share of outputs that were cut at the length limit.


def decode(
    translator: Translator, references: References, metrics: Iterable[str] = TEXT_METRICS, **search: Any
) -> Decoded:
    found = [best[0] for best in translator.search(translator.source_ids(references.sources), **search)]
    outputs = [translator.target.decode(best.ids) for best in found]
    cut = sum(best.truncated for best in found)
    return Decoded(outputs, references.statistics(outputs, metrics), cut / len(found))


def forced_scores(members: Sequence[Member], references: References) -> dict[str, float]:
    """Token accuracy, and the loss per token."""
    found = scores(forced_statistics(members, references))
    return {"token_accuracy": found["token_accuracy"], "loss": math.log(found["perplexity"])}


def check_reproduces(member: Member, valid: References, loss: float) -> None:
    """A stored model, opened afresh, must get the validation loss for which it was kept."""
    again = forced_scores([member], valid)["loss"]
    if not math.isclose(again, loss, rel_tol=_LOSS_TOLERANCE, abs_tol=_LOSS_TOLERANCE):
        raise UsageError(
            f"the stored model has a validation loss of {again:.4f}, where training had {loss:.4f}. Either "
            "a plugin's code has changed, or it keeps something outside its parameters and buffers"
        )

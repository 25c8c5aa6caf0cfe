"""Decoding held-out sources and judging the outputs: for validation, the score phase and the fixtures."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from s2sbench.data.pairs import Pair
from s2sbench.decoding.members import Member
from s2sbench.decoding.translator import Translator
from s2sbench.errors import UsageError
from s2sbench.measure.accuracy import References, Statistics, scores
from s2sbench.measure.forced import forced_statistics
from s2sbench.plugins.text_metrics import TEXT_METRICS

_LOSS_TOLERANCE = 2e-3  # Devices and thread counts round differently.
_PAIRS_COMPARED, _SCORE_TOLERANCE = 8, 2e-5  # For each token, in fp32.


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


def scores_alike(translator: Translator, member: Member, pairs: Sequence[Pair]) -> bool:
    """Whether it gives a few of the pairs the scores that the member's torch module gives."""
    few = list(dict(pairs[:_PAIRS_COMPARED]).items())
    references = References(few, member.config.target.tokenizer)
    losses, tokens = forced_statistics([member], references)["perplexity"].T
    found = translator.score(references.sources, [target for (target,) in references.targets])
    return bool(np.all(np.abs(losses + found) <= _SCORE_TOLERANCE * tokens))


def check_reproduces(member: Member, valid: References, loss: float) -> None:
    """A stored model, opened afresh, must get the validation loss for which it was kept."""
    again = forced_scores([member], valid)["loss"]
    if not math.isclose(again, loss, rel_tol=_LOSS_TOLERANCE, abs_tol=_LOSS_TOLERANCE):
        raise UsageError(
            f"the stored model has a validation loss of {again:.4f}, where training had {loss:.4f}. Either "
            "a plugin's code has changed, or it keeps something outside its parameters and buffers"
        )

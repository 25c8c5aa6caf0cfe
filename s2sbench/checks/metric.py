"""A metric against its contract."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from s2sbench.checks.finding import Finding, attempt, expect
from s2sbench.data.tokenizers import Tokenizer
from s2sbench.measure.accuracy import References, Statistics, metric_of, scores
from s2sbench.plugins.plugin import Plugin
from s2sbench.store.metrics import METRICS

_PAIRS = [("a", "the cat sat on the mat"), ("b", "it rains"), ("b", "it is raining here today"), ("c", "é")]
_RIGHT = ["the cat sat on the mat", "it rains", "é"]
_WRONG = ["", "zz qq zz qq zz qq zz qq", "0 1"]


def _statistics(metric: str, outputs: list[str]) -> Statistics:
    return References(_PAIRS, Tokenizer()).statistics(outputs, [metric])


def _is_additive(metric: str) -> None:
    references = References(_PAIRS, Tokenizer())
    right, wrong, mixed = (
        references.statistics(outputs, [metric])[metric]
        for outputs in (_RIGHT, _WRONG, _WRONG[:1] + _RIGHT[1:])
    )
    expect(
        wrong.shape == right.shape and np.array_equal(mixed, np.concatenate([wrong[:1], right[1:]])),
        "a sentence's statistics changed with the other sentences, or from call to call",
        "statistics",
    )


def _points_the_right_way(metric: str) -> None:
    right, wrong = (scores(_statistics(metric, outputs))[metric] for outputs in (_RIGHT, _WRONG))
    expect(
        METRICS[metric].sign * (right - wrong) >= 0,
        f"right outputs score {right:g} and wrong ones {wrong:g}: is `higher_is_better` right?",
        "statistics",
    )


def findings(plugin: Plugin) -> Iterator[Finding]:
    def works() -> object:
        return [scores(_statistics(metric_of(plugin), outputs)) for outputs in (_RIGHT, _WRONG)]

    yield (finding := attempt(plugin, "statistics and scores, of an empty output too", works))
    if not finding.problem:
        yield attempt(plugin, "sentences are independent", partial(_is_additive, metric_of(plugin)))
        yield attempt(plugin, "direction", partial(_points_the_right_way, metric_of(plugin)), required=False)

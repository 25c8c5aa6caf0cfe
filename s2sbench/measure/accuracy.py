"""Accuracy as statistics per sentence, which add up to a score for any set of sentences."""

import copy
import inspect
import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import cache, cached_property, lru_cache
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from s2sbench.data import splits
from s2sbench.data.pairs import Pair
from s2sbench.data.tokenizers import Tokenizer, Words
from s2sbench.errors import UsageError
from s2sbench.measure.phones import PhoneError, are_pronunciations
from s2sbench.plugins.faults import blamed, definition
from s2sbench.plugins.metric import Mean, Metric
from s2sbench.plugins.parsing import parse_plugin
from s2sbench.plugins.plugin import Plugin
from s2sbench.plugins.text_metrics import TEXT_METRICS
from s2sbench.store.metrics import FORCED_METRICS, METRICS, PHONE_ERROR, PluginMetric, Scale
from s2sbench.text.segmentation import find_segmentation, joined

Statistics = dict[str, NDArray[np.float64]]  # By metric: [sources, columns].

#: Other figures of curves and of thresholds.
_TAKEN = "epoch step loss train_loss merit speed flops parameters"
_ROUNDING = 1e-6
_BUILT_IN: dict[str, type[Metric]] = TEXT_METRICS | {PHONE_ERROR: PhoneError}


def _built(plugin: Plugin) -> Metric:
    with blamed(f"the metric {plugin}"):
        code = plugin.code()
        if isinstance(code, Metric):
            return copy.copy(code)
        metric = plugin.bound()() if inspect.isclass(code) else Mean(plugin.bound())
    if not isinstance(metric, Metric):
        raise UsageError(f"the metric {plugin} must be a subclass of Metric, or a function.")
    return metric


def _new(metric: str) -> Metric:
    return _built(metric.plugin) if isinstance(metric, PluginMetric) else _BUILT_IN[metric]()


_scorer = lru_cache(_built)


def metric_of(plugin: Plugin) -> str:
    """The name that its scores go by."""
    if plugin.built_in:
        return plugin.name
    if plugin.name in METRICS or plugin.name in _TAKEN.split():
        raise UsageError(f"'{plugin.name}' is the name of one of s2sbench's own figures. Rename the metric.")
    with blamed(f"the metric {plugin}"):
        scale = Scale.of(_scorer(plugin), str(plugin))
    if not scale.top > 0:
        raise UsageError(f"the metric {plugin} has a `top` of {scale.top}, but scores lie between 0 and it.")
    return PluginMetric.of(plugin, scale)


def parse_metric(text: str) -> str:
    return text if text in ("token_accuracy", PHONE_ERROR) else metric_of(parse_plugin(text, ["metric"]))


def _source_of(metric: Metric, method: str) -> str:
    return definition(metric.function if isinstance(metric, Mean) else getattr(metric, method))


def score(metric: str, sums: NDArray[np.float64]) -> float:
    """The metric of the sentences whose statistics add up to `sums`."""
    if metric in FORCED_METRICS:
        ratio = float(sums[0] / max(sums[1], 1))
        return math.exp(min(ratio, 300)) if metric == "perplexity" else ratio
    scorer = _scorer(metric.plugin) if isinstance(metric, PluginMetric) else _new(metric)
    with blamed(f"the metric {metric}"):
        try:
            value = float(scorer.score(sums.tolist()))
        except ZeroDivisionError:
            return 0.0
    if not (math.isfinite(value) and -_ROUNDING <= value <= scorer.top + _ROUNDING):
        raise UsageError(
            f"the metric {metric} gave {value:g}{_source_of(scorer, 'score')}, but a score must be finite, "
            f"and lie between 0 and its `top`, {scorer.top:g}"
        )
    return value


def scores(statistics: Statistics) -> dict[str, float]:
    return {metric: score(metric, rows.sum(0)) for metric, rows in statistics.items()}


def _table(rows: Any, count: int) -> NDArray[np.float64] | None:
    """None unless they are `count` equally long rows of finite numbers."""
    try:
        table = np.array(rows, np.float64)
    except (TypeError, ValueError):
        return None
    return table if table.ndim == 2 and len(table) == count and np.isfinite(table).all() else None


def _splitter(tokenizer: Tokenizer) -> Callable[[str], Sequence[str]]:
    if not isinstance(tokenizer, Words):
        return tokenizer.split
    split = cache(tokenizer.split)  # None of its tokens reaches across a space, and words repeat.
    return lambda text: list(chain.from_iterable(map(split, text.split())))


class References:
    """Held-out pairs. Outputs are judged against their own text, and every translation of a source counts.

    Text that is segmented into subwords is judged joined, while `targets` keeps it as the model writes it.
    """

    def __init__(self, pairs: Sequence[Pair], tokenizer: Tokenizer) -> None:
        self.pairs, self._split = pairs, _splitter(tokenizer)
        grouped = splits.references(pairs)
        self.sources, self.targets = list(grouped), list(grouped.values())
        self._segmentation = find_segmentation([target for _, target in pairs])
        # Tuples, so that no metric can change what the others see.
        self._judged = tuple(tuple(joined(targets, self._segmentation)) for targets in self.targets)
        self._metrics: dict[str, Any] = {}

    @cached_property
    def metrics(self) -> list[str]:
        """The built-in ones that suit them."""
        pronounced = are_pronunciations(self.sources, [targets[0] for targets in self._judged])
        return [*TEXT_METRICS, *[PHONE_ERROR] * pronounced]

    def checked(self, outputs: list[str], where: object) -> list[str]:
        if len(outputs) != len(self.sources):
            raise UsageError(f"{where} has {len(outputs):,} lines, for {len(self.sources):,} sources.")
        return outputs

    def _prepared(self, name: str) -> Any:
        if name not in self._metrics:
            self._metrics[name] = _new(name)
            self._metrics[name].prepare(self._judged, self._split)
        return self._metrics[name]

    def signatures(self) -> dict[str, str]:
        return {name: str(self._prepared(name).scorer.get_signature()) for name in ("bleu", "chrf")}

    def statistics(self, outputs: Sequence[str], metrics: Iterable[str] = TEXT_METRICS) -> Statistics:
        """`outputs` has one text for each of `sources`."""
        found = {}
        whole = joined(outputs, self._segmentation or find_segmentation(outputs))
        outputs = tuple(map(Tokenizer().clean, whole))  # As the references are, whoever wrote them.
        for name in metrics:
            with blamed(f"the metric {name}"):
                metric = self._prepared(name)
                table = _table(metric.all_statistics(outputs, self._judged), len(self.sources))
            if table is None:
                raise UsageError(
                    f"the metric {name} must give the same number of finite numbers for each sentence"
                    + _source_of(metric, "statistics")
                )
            found[name] = table
        return found


def collapsed(outputs: Sequence[str], references: References) -> bool:
    """Whether five outputs make up most of them, although the references are varied."""

    def top_share(texts: Sequence[str]) -> float:
        return sum(count for _, count in Counter(texts).most_common(5)) / len(texts)

    return top_share(outputs) > max(0.6, 2 * top_share([targets[0] for targets in references.targets]))

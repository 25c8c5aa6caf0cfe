"""`plugins check` for every kind: a model's parts and whether they compile, metrics, tasks and presets."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import get_args

import numpy as np
import torch

from s2sbench.checks.finding import Finding, attempt, expect
from s2sbench.checks.parts import SIZES, check_plugin
from s2sbench.data import named
from s2sbench.data.tokenizers import Tokenizer
from s2sbench.data.vocabulary import SPECIAL_IDS, Vocabulary
from s2sbench.decoding.loading import program_of
from s2sbench.decoding.members import Member
from s2sbench.errors import UsageError
from s2sbench.experiment.rows import preset_defaults
from s2sbench.measure.accuracy import References, Statistics, metric_of, parse_metric, scores
from s2sbench.models.seq2seq import build_model, weights_of
from s2sbench.plugins import registry
from s2sbench.plugins.plugin import Plugin, parse_plugin
from s2sbench.plugins.variant import Variant
from s2sbench.settings import ModelSettings
from s2sbench.store.metrics import METRICS
from s2sbench.store.models import ModelConfig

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


def _check_metric(plugin: Plugin) -> Iterator[Finding]:
    def works() -> object:
        return [scores(_statistics(metric_of(plugin), outputs)) for outputs in (_RIGHT, _WRONG)]

    yield (finding := attempt(plugin, "statistics and scores, of an empty output too", works))
    if not finding.problem:
        yield attempt(plugin, "sentences are independent", partial(_is_additive, metric_of(plugin)))
        yield attempt(plugin, "direction", partial(_points_the_right_way, metric_of(plugin)), required=False)


def _has_sound_defaults(text: str) -> None:
    parse_metric(named.task_defaults(named.find_task(text)).get("metric", "bleu"))


def _is_repeatable(text: str) -> None:
    task = named.find_task(text)
    first, second = ({split: each.pairs for split, each in named.read_task(task).items()} for _ in range(2))
    expect(first == second, "it gave other pairs the second time. Give its random generator a seed")


def _check_task(plugin: Plugin, text: str) -> Iterator[Finding]:
    members = named.members(text)
    for member in members:
        which = f"{member}: " * (len(members) > 1)
        yield attempt(plugin, f"{which}defaults", partial(_has_sound_defaults, member))
        yield attempt(plugin, f"{which}the same pairs each time", partial(_is_repeatable, member))


def _compiles(plugin: Plugin) -> None:
    """With random weights, beside the default encoder or decoder."""
    source, target = (
        Vocabulary(Tokenizer(), [str(i) for i in range(SPECIAL_IDS, size)])
        for size in (SIZES.source_vocabulary, SIZES.vocabulary)
    )
    settings = ModelSettings(embed=SIZES.embed, hidden=SIZES.hidden, layers=SIZES.layers)
    config = ModelConfig(Variant.of([plugin]), settings, source, target, max_len=8)
    torch.manual_seed(0)
    member = Member(config, weights_of(build_model(config)), list)
    if not program_of(member):
        raise UsageError(f"{member.refusal}. So it decodes on eager, several times slower")


def _check_part(plugin: Plugin) -> Iterator[Finding]:
    sound = True
    for finding in check_plugin(plugin):
        sound &= not (finding.problem and finding.required)
        yield finding
    if sound and plugin.kind in ("encoder", "decoder"):
        yield attempt(plugin, "compiles", partial(_compiles, plugin), required=False)


def _check_preset(preset: Plugin) -> Iterator[Finding]:
    yield attempt(preset, "parts and defaults", lambda: preset_defaults(Variant.of([preset])))
    for part in preset.parts():
        yield from (replace(found, check=f"{part}: {found.check}") for found in _check_part(part))


def check_named(text: str) -> Iterator[Finding]:
    """A name that a part of a model shares with a metric or a task means the part."""
    is_part = registry.matches(text.partition("(")[0], registry.PARTS)
    plugin = parse_plugin(text, registry.PARTS if is_part else get_args(registry.Kind))
    if plugin.kind == "metric":
        return _check_metric(plugin)
    if plugin.kind == "task":
        return _check_task(plugin, text)
    return _check_preset(plugin) if plugin.kind == "preset" else _check_part(plugin)

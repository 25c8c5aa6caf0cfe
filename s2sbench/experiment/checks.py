"""`plugins check` for any name. A preset is checked as a run would use it, and each part is compiled."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import get_args

import torch

from s2sbench.checks import metric, task
from s2sbench.checks.finding import Finding, attempt
from s2sbench.checks.parts import SIZES, check_plugin
from s2sbench.data.tokenizers import Tokenizer
from s2sbench.data.vocabulary import SPECIAL_IDS, Vocabulary
from s2sbench.decoding.loading import program_of
from s2sbench.decoding.members import Member
from s2sbench.errors import UsageError
from s2sbench.experiment.rows import preset_defaults
from s2sbench.models.seq2seq import build_model, weights_of
from s2sbench.plugins import registry
from s2sbench.plugins.parsing import parse_plugin, parts_of
from s2sbench.plugins.plugin import Plugin
from s2sbench.plugins.variant import Variant
from s2sbench.settings import ModelSettings
from s2sbench.store.models import ModelConfig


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
    for part in parts_of(preset):
        yield from (replace(found, check=f"{part}: {found.check}") for found in _check_part(part))


def check_named(text: str) -> Iterator[Finding]:
    """A name that a part of a model shares with a metric or a task means the part."""
    is_part = registry.matches(text.partition("(")[0], registry.PARTS)
    plugin = parse_plugin(text, registry.PARTS if is_part else get_args(registry.Kind))
    if plugin.kind == "metric":
        return metric.findings(plugin)
    if plugin.kind == "task":
        return task.findings(plugin, text)
    return _check_preset(plugin) if plugin.kind == "preset" else _check_part(plugin)

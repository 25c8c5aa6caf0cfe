"""A variant is source transforms, an encoder, a decoder and a loss, named like `reverse+peeky`."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from s2sbench.errors import UsageError, unknown
from s2sbench.plugins.parsing import parse_plugin, parse_plugins, parts_of
from s2sbench.plugins.plugin import Plugin
from s2sbench.plugins.registry import PARTS, Kind
from s2sbench.values import split_list

Transform = Callable[[list[int]], list[int]]
BASELINE = "baseline"
_FIRST_DECODERS = ("standard", "peeky", "peeky-output")
_MOST_TRANSFORMS = 6  # To be combined.

_FORWARD, _RECURRENT = Plugin("forward", "transform"), Plugin("recurrent", "encoder")
_STANDARD = Plugin("standard", "decoder")
_SLOTS: tuple[Kind, ...] = ("preset", "loss", "encoder", "decoder")  # A variant has one of each, at most.


def _by_slot(plugins: Sequence[Plugin]) -> dict[Kind, list[Plugin]]:
    return {kind: [plugin for plugin in plugins if plugin.kind == kind] for kind in _SLOTS}


def _expanded(plugins: Sequence[Plugin]) -> list[Plugin]:
    """With each preset's parts in its place, and the presets last."""
    return [part for plugin in plugins for part in parts_of(plugin)] + _by_slot(plugins)["preset"]


@dataclass(frozen=True)
class Variant:
    transforms: tuple[Plugin, ...] = ()
    decoder: Plugin = _STANDARD
    encoder: Plugin = _RECURRENT
    loss: Plugin | None = None  # None is cross-entropy.
    preset: Plugin | None = None  # Its parts are among the above. A stored model keeps only them.

    @classmethod
    def of(cls, plugins: Sequence[Plugin]) -> "Variant":
        if strays := [plugin.kind for plugin in plugins if plugin.kind not in PARTS]:
            raise unknown("kind of plugin", strays[0], PARTS)
        plugins, slots = _expanded(plugins), dict[str, Any]()
        for kind, found in _by_slot(plugins).items():
            if len(found) > 1:
                raise UsageError(f"a variant has one {kind}, not {' and '.join(map(str, found))}.")
            slots |= {kind: found[0]} if found else {}
        return cls(tuple(p for p in plugins if p.kind == "transform" and p != _FORWARD), **slots)

    @classmethod
    def parse(cls, text: str) -> "Variant":
        return cls.of([parse_plugin(part) for part in split_list(text, "+") if part != BASELINE])

    @property
    def plugins(self) -> tuple[Plugin, ...]:
        """Those in which it differs from the baseline."""
        slots = self.encoder, self.decoder, self.loss
        return self.transforms + tuple(p for p in slots if p and p not in (_RECURRENT, _STANDARD))

    @property
    def parts(self) -> list[str]:
        """The names of those plugins. A preset counts as one."""
        names: list[str] = []
        for plugin in self.plugins:
            if plugin.preset not in names:
                names.append(plugin.preset or str(plugin))
        return names + ([str(self.preset)] if self.preset and str(self.preset) not in names else [])

    @property
    def name(self) -> str:
        return "+".join(self.parts) or BASELINE

    @property
    def reads_empty_sources(self) -> bool:
        """As the first built-ins always have, and their stored models must. All others are given one UNK."""
        return self.encoder == _RECURRENT and self.decoder.built_in and self.decoder.name in _FIRST_DECODERS

    def only_transforms(self) -> "Variant":
        return Variant(self.transforms)

    def transform(self) -> Transform:
        """The transforms as one function, applied in the order named."""
        steps = [plugin.bound() for plugin in self.transforms]

        def apply(ids: list[int]) -> list[int]:
            for step in steps:
                ids = step(ids)
            return ids

        return steps[0] if len(steps) == 1 else apply

    def with_code(self, named: Sequence[Plugin], run: Path) -> "Variant":
        """A stored variant, with the code of each plugin but the loss, which only training needs."""
        named = _expanded(named)
        return Variant.of([p if p.kind == "loss" else p.with_code(named, run) for p in self.plugins])

    def to_json(self) -> list[dict[str, Any]]:
        return [p.to_json() for p in (*self.transforms, self.decoder, self.encoder, self.loss) if p]

    @classmethod
    def from_json(cls, plugins: list[dict[str, Any]]) -> "Variant":
        return cls.of(list(map(Plugin.from_json, plugins)))


def combinations(names: Sequence[str]) -> list[Variant]:
    """Every subset of the transforms, with each choice of the other parts that fit together."""
    plugins = list(dict.fromkeys(parse_plugins(names)))
    transforms = [plugin for plugin in plugins if plugin.kind == "transform"]
    if len(transforms) > _MOST_TRANSFORMS:
        raise UsageError(
            f"{len(transforms)} transforms make too many combinations. Name some with --variants."
        )
    subsets = [s for n in range(len(transforms) + 1) for s in itertools.combinations(transforms, n)]
    choices = itertools.product(*([None, *found] for found in _by_slot(plugins).values()))
    models = [[plugin for plugin in choice if plugin] for choice in choices]
    models = [m for m in models if all(len(found) < 2 for found in _by_slot(_expanded(m)).values())]
    return list(dict.fromkeys(Variant.of([*subset, *model]) for model in models for subset in subsets))

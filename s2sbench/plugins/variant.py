"""A variant is source transforms plus one decoder, named like `reverse+peeky` or `mine(k=2)`."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from s2sbench.errors import UsageError
from s2sbench.plugins.plugin import Plugin, parse_plugin, parse_plugins
from s2sbench.values import split_list

Transform = Callable[[list[int]], list[int]]
BASELINE = "baseline"
NATIVE_DECODERS = ("standard", "peeky", "peeky-output")


_STANDARD, _FORWARD = Plugin("standard", "decoder"), Plugin("forward", "transform")


@dataclass(frozen=True)
class Variant:
    transforms: tuple[Plugin, ...] = ()
    decoder: Plugin = _STANDARD

    @classmethod
    def of(cls, plugins: Sequence[Plugin]) -> "Variant":
        decoders = [plugin for plugin in plugins if plugin.kind == "decoder"] or [_STANDARD]
        if len(decoders) > 1:
            raise UsageError(f"a variant has one decoder, not {' and '.join(map(str, decoders))}.")
        return cls(tuple(p for p in plugins if p.kind == "transform" and p != _FORWARD), decoders[0])

    @classmethod
    def parse(cls, text: str) -> "Variant":
        return cls.of([parse_plugin(part) for part in split_list(text, "+") if part != BASELINE])

    @property
    def plugins(self) -> tuple[Plugin, ...]:
        """Those in which it differs from the baseline."""
        return self.transforms + ((self.decoder,) if self.decoder != _STANDARD else ())

    @property
    def name(self) -> str:
        return "+".join(map(str, self.plugins)) or BASELINE

    @property
    def is_native(self) -> bool:
        return self.decoder.name in NATIVE_DECODERS and not self.decoder.file_hash

    def transform(self) -> Transform:
        """The transforms as one function, applied in the order named."""
        steps = [plugin.bound() for plugin in self.transforms]

        def apply(ids: list[int]) -> list[int]:
            for step in steps:
                ids = step(ids)
            return ids

        return steps[0] if len(steps) == 1 else apply

    def with_files(self, named: Sequence[Plugin]) -> "Variant":
        """A stored variant, with the code of its file plugins taken from `named`."""

        def restore(plugin: Plugin) -> Plugin:
            same_name = [other for other in named if plugin.file_hash and other.name == plugin.name]
            for other in same_name:
                if other.file_hash == plugin.file_hash:
                    return replace(plugin, file=other.file)
            if same_name:
                raise UsageError(
                    f"the file of plugin {plugin.name} has changed since this model was trained."
                )
            return plugin

        return Variant(tuple(map(restore, self.transforms)), restore(self.decoder))

    def to_json(self) -> list[dict[str, Any]]:
        return [
            {"name": p.name, "kind": p.kind, "options": dict(p.options), "file_hash": p.file_hash}
            for p in (*self.transforms, self.decoder)
        ]

    @classmethod
    def from_json(cls, plugins: list[dict[str, Any]]) -> "Variant":
        return cls.of(
            [Plugin(p["name"], p["kind"], tuple(p["options"].items()), p["file_hash"]) for p in plugins]
        )


def combinations(names: Sequence[str]) -> list[Variant]:
    """Every subset of the transforms, with the standard decoder and with each one named."""
    plugins = list(dict.fromkeys(parse_plugins(names)))
    transforms = [plugin for plugin in plugins if plugin.kind == "transform"]
    if len(transforms) > 6:
        raise UsageError(
            f"{len(transforms)} transforms make too many combinations. Name some with --variants."
        )
    subsets = [s for n in range(len(transforms) + 1) for s in itertools.combinations(transforms, n)]
    decoders = [_STANDARD, *(plugin for plugin in plugins if plugin.kind == "decoder")]
    return list(dict.fromkeys(Variant.of([*subset, decoder]) for decoder in decoders for subset in subsets))

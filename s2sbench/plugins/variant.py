"""A variant is source transforms plus one decoder, named like `reverse+peeky` or `mine(k=2)`."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_args

from s2sbench.errors import UsageError, unknown
from s2sbench.plugins.plugin import Plugin, parse_plugin, parse_plugins
from s2sbench.plugins.registry import Kind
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
        if strays := [plugin.kind for plugin in plugins if plugin.kind not in get_args(Kind)]:
            raise unknown("kind of plugin", strays[0], get_args(Kind))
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

    def with_code(self, named: Sequence[Plugin], run: Path) -> "Variant":
        """A stored variant, with the code of each plugin: see `Plugin.with_code`."""
        return Variant.of([plugin.with_code(named, run) for plugin in self.plugins])

    def to_json(self) -> list[dict[str, Any]]:
        return [
            {"name": p.name, "kind": p.kind, "options": dict(p.options)}
            | {"file_hash": p.file_hash, "code_hash": p.code_hash}
            for p in (*self.transforms, self.decoder)
        ]

    @classmethod
    def from_json(cls, plugins: list[dict[str, Any]]) -> "Variant":
        return cls.of(
            [
                Plugin(
                    p["name"], p["kind"], tuple(p["options"].items()), p["file_hash"], p.get("code_hash", "")
                )
                for p in plugins
            ]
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

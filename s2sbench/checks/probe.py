"""The checks that encoders and decoders share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from s2sbench.checks.finding import FaultError, Finding, attempt, expect, same
from s2sbench.plugins.contract import Sizes
from s2sbench.plugins.plugin import Plugin

_LENGTHS = (5, 2, 3)


class Probe(ABC):
    """A plugin with random weights, and a random batch for it."""

    base: ClassVar[type[nn.Module]]
    own_checks: ClassVar[dict[str, Callable[[Any], None]]] = {}  # Of this kind alone, by name.

    def __init__(self, plugin: Plugin, sizes: Sizes, lengths: tuple[int, ...] = _LENGTHS) -> None:
        torch.manual_seed(0)
        self.sizes, self.plugin = sizes, plugin
        self.module: Any = plugin.bound()(sizes)
        expect(
            isinstance(self.module, self.base), f"it must subclass s2sbench.{self.base.__name__}", "__init__"
        )
        # A gate or layer that starts at zero could hide a fault behind it.
        for parameter in self.module.eval().parameters():
            parameter.add_(0.3 * torch.randn_like(parameter) / parameter.shape[1:].numel() ** 0.5)
        self.mask = torch.arange(max(lengths)) < torch.tensor(lengths)[:, None]
        self.draw_batch()

    @abstractmethod
    def draw_batch(self) -> None: ...

    @abstractmethod
    def result(self, rows: int | None = None, padding: int = 0) -> Tensor:
        """All that it computes, rows first: for the first `rows` sentences, with more source padding."""

    @abstractmethod
    def shapes(self) -> None: ...

    @abstractmethod
    def scriptable(self) -> None: ...

    def repeatable(self) -> None:
        expect(same(self.result(), self.result()), "two calls in eval mode differ: is dropout always on?")

    def padding(self) -> None:
        expect(
            same(self.result(), self.result(padding=3)),
            "more source padding changed the result: apply encoded.mask, or in an encoder the lengths",
        )

    def batch(self) -> None:
        expect(
            same(self.result()[:2], self.result(2)), "a sentence's result depends on the others in its batch"
        )

    def sizes_of_one(self) -> None:
        try:
            probe = type(self)(self.plugin, replace(self.sizes, layers=1), (1,))
            probe.shapes()
            for check in self.own_checks.values():
                check(probe)
        except Exception as error:
            raise FaultError(
                f"with one sentence, one token and one layer: {error}. A bare squeeze()?"
            ) from error

    def reloads(self) -> None:
        expected, stored = self.result(), self.module.state_dict()
        self.module = self.plugin.bound()(self.sizes).eval()
        self.module.load_state_dict(stored)
        expect(
            same(self.result(), expected),
            "built again and given its stored weights, it computes something else. Whatever is drawn at "
            "random must be an nn.Parameter, or be given to register_buffer",
            "__init__",
        )

    def drops_out(self) -> None:
        """Its own training branch runs here, outside a worker, only if that is where the rate is kept."""
        keeps_rate = any(
            isinstance(v, float | Sizes) and v in (self.sizes.dropout, self.sizes)
            for v in vars(self.module).values()
        )
        self.module.train().training = keeps_rate
        expect(
            not same(self.result(), self.result()),
            "it ignores sizes.dropout, so with --dropout it differs from the baseline in that too",
        )

    @classmethod
    def findings(cls, plugin: Plugin, sizes: Sizes, quick: bool) -> Iterator[Finding]:
        def finding(
            name: str, check: Callable[[Any], None], required: bool = True, sizes: Sizes = sizes
        ) -> Finding:
            return attempt(plugin, name, lambda: check(cls(plugin, sizes)), required)

        for name, basic in (("shapes", cls.shapes), ("repeatable", cls.repeatable)):
            yield (found := finding(name, basic))
            if found.problem:  # The other checks would only echo it.
                return
        for name, check in cls.own_checks.items():
            yield finding(name, check)
        yield finding("padding", cls.padding)
        yield finding("batch independence", cls.batch)
        yield finding("sizes of 1", cls.sizes_of_one)
        yield finding("saves and reloads", cls.reloads)
        if sizes.dropout:
            # With one layer, `Recurrent` has no dropout that could pass for the plugin's own.
            yield finding("dropout", cls.drops_out, required=False, sizes=replace(sizes, layers=1))
        if not quick:
            yield finding("scriptable", cls.scriptable, required=False)

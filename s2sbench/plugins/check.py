"""Tests a plugin against its contract, and explains each failure."""

import copy
import random
import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from s2sbench import scripting
from s2sbench.errors import OUT_OF_MEMORY, UsageError, is_out_of_memory
from s2sbench.plugins.contract import Decoder, Encoded, Sizes
from s2sbench.plugins.plugin import Plugin

_SIZES = Sizes(vocabulary=23, embed=16, hidden=32, layers=2, dropout=0.25)
_LENGTHS, _STEPS = [5, 2, 3], 4


@dataclass(frozen=True)
class Finding:
    check: str
    problem: str = ""  # Empty if it passed.
    required: bool = True


def _expect(condition: object, problem: str) -> None:
    if not condition:
        raise UsageError(problem)


def _same(a: Tensor, b: Tensor) -> bool:
    return a.shape == b.shape and torch.allclose(a, b, rtol=1e-3, atol=1e-4)


class _Probe:
    """A decoder with random weights, and a random batch for it."""

    def __init__(self, plugin: Plugin, sizes: Sizes, lengths: list[int] = _LENGTHS) -> None:
        torch.manual_seed(0)
        self.sizes, self.plugin = sizes, plugin
        self.decoder: Any = plugin.bound()(sizes).eval()
        _expect(isinstance(self.decoder, Decoder), "a decoder must subclass s2sbench.Decoder")
        with torch.no_grad():  # A gate or layer that starts at zero could hide a fault behind it.
            for parameter in self.decoder.parameters():
                parameter.add_(0.3 * torch.randn_like(parameter) / parameter.shape[1:].numel() ** 0.5)
        mask = torch.arange(max(lengths)) < torch.tensor(lengths)[:, None]
        state = [
            torch.randn(len(lengths), sizes.layers, sizes.hidden) for _ in range(1 + (sizes.cell == "lstm"))
        ]
        self.encoded = Encoded(state, torch.randn(*mask.shape, sizes.hidden) * mask[..., None], mask)
        self.tokens = torch.randint(4, sizes.vocabulary, (len(lengths), _STEPS))

    def start(self, encoded: Encoded) -> tuple[list[Tensor], list[Tensor]]:
        return self.decoder.start(copy.deepcopy(encoded))

    def forced(self, encoded: Encoded | None = None, tokens: Tensor | None = None) -> Tensor:
        """[context, features] at every step: what the output layer reads."""
        state, constants = self.start(encoded or self.encoded)
        features, _ = self.decoder(self.tokens if tokens is None else tokens, state, constants)
        context = self.decoder.context(constants)
        if context is None:
            return features
        return torch.cat([context[:, None].expand(-1, features.size(1), -1), features], 2)

    def shapes(self) -> None:
        fc, rows = getattr(self.decoder, "fc", None), len(self.tokens)
        _expect(type(fc) in (nn.Linear, nn.Identity), "`fc` must be an nn.Linear, or nn.Identity()")
        assert fc is not None
        state, constants = self.start(self.encoded)
        for name, tensors in (("state", state), ("constants", constants)):
            _expect(isinstance(tensors, list), f"`start` must return its {name} as a list of tensors")
            _expect(all(len(t) == rows for t in tensors), f"each tensor of the {name} must have rows first")
        _expect(state or constants, "`start` must return some state or constants")
        features = self.forced()
        wanted = (rows, _STEPS, getattr(fc, "in_features", self.sizes.vocabulary))
        _expect(
            features.shape == wanted,
            f"`fc` reads {wanted}, but context and features make {tuple(features.shape)}",
        )
        _expect(fc(features).size(2) == self.sizes.vocabulary, "`fc` must give sizes.vocabulary values")
        _expect(not features.isnan().any(), "the features hold NaN")
        if isinstance(fc, nn.Identity):
            total = features.logsumexp(2)
            _expect(
                _same(total, torch.zeros_like(total)),
                "with nn.Identity() the features must be log-probabilities",
            )

    def repeatable(self) -> None:
        _expect(_same(self.forced(), self.forced()), "two calls in eval mode differ: is dropout always on?")

    def future(self) -> None:
        changed = self.tokens.clone()
        changed[:, 2:] = 4 + (changed[:, 2:] - 3) % (self.sizes.vocabulary - 4)
        _expect(
            _same(self.forced()[:, :2], self.forced(tokens=changed)[:, :2]),
            "changing a later token changed an earlier step, so training would see the answer",
        )

    def steps(self) -> None:
        """With the rows shuffled between steps, as the search does."""
        expected = self.forced()
        state, constants = self.start(self.encoded)
        rows = torch.arange(len(self.tokens))
        for t in range(_STEPS):
            features, state = self.decoder(self.tokens[rows, t : t + 1], state, [c[rows] for c in constants])
            _expect(
                _same(features[:, 0], expected[rows, t, -features.size(-1) :]),
                f"step {t + 1} on its own differs from teacher forcing. Whatever changes between steps "
                "belongs in the state, and whatever is fixed for a sentence in the constants",
            )
            rows, state = rows.roll(1), [part.roll(1, 0) for part in state]

    def padding(self) -> None:
        state, outputs, mask = self.encoded
        padded = Encoded(state, nn.functional.pad(outputs, (0, 0, 0, 3)), nn.functional.pad(mask, (0, 3)))
        _expect(
            _same(self.forced(), self.forced(padded)),
            "more source padding changed the result: apply encoded.mask",
        )

    def batch(self) -> None:
        state, outputs, mask = self.encoded
        fewer = self.forced(Encoded([part[:2] for part in state], outputs[:2], mask[:2]), self.tokens[:2])
        _expect(_same(self.forced()[:2], fewer), "a sentence's result depends on the others in its batch")

    def reloads(self) -> None:
        expected, stored = self.forced(), self.decoder.state_dict()
        self.decoder = self.plugin.bound()(self.sizes).eval()
        self.decoder.load_state_dict(stored)
        _expect(
            _same(self.forced(), expected),
            "built again and given its stored weights, it computes something else. Whatever is drawn at "
            "random must be an nn.Parameter, or be given to register_buffer",
        )

    def drops_out(self) -> None:
        self.decoder.train()
        _expect(
            not _same(self.forced(), self.forced()),
            "it ignores sizes.dropout, so with --dropout it differs from the baseline in that too",
        )

    def scriptable(self) -> None:
        expected = self.forced()
        scripted = scripting.script(_Calls(self.decoder), self.plugin.name)
        features = scripted(self.encoded, self.tokens)
        _expect(_same(features, expected[..., -features.size(-1) :]), "TorchScript computes other features")


class _Calls(nn.Module):
    """Calls each method of a decoder, which makes TorchScript compile them."""

    def __init__(self, decoder: Any) -> None:
        super().__init__()
        self.decoder = decoder

    def forward(self, encoded: Encoded, tokens: Tensor) -> Tensor:
        state, constants = self.decoder.start(encoded)
        self.decoder.context(constants)
        return self.decoder(tokens, state, constants)[0]


def _sizes_of_one(plugin: Plugin, sizes: Sizes) -> None:
    probe = _Probe(plugin, replace(sizes, layers=1), [1])
    try:
        probe.shapes()
        probe.steps()
    except Exception as error:
        raise UsageError(f"with one sentence, one token and one layer: {error}. A bare squeeze()?") from error


def _transform_works(plugin: Plugin) -> None:
    rng, transform = random.Random(0), plugin.bound()
    sources = [[rng.randrange(4, 40) for _ in range(length)] for length in (1, 2, 3, 7, 7, 30)]
    first = [transform(list(ids)) for ids in sources]
    for ids, result in zip(sources, first, strict=True):
        _expect(
            isinstance(result, list) and all(type(i) is int for i in result), "it must return a list of int"
        )
        _expect(all(0 <= i <= max(ids) for i in result), "an id above the source's own may not exist")
    again = [transform(list(ids)) for ids in reversed(sources)]
    _expect(first == again[::-1], "it must be deterministic, but the same source gave two results")


def _attempt(name: str, check: Callable[[], object], required: bool = True) -> Finding:
    try:
        with torch.random.fork_rng(devices=[]), torch.no_grad():
            check()
    except UsageError as error:
        return Finding(name, str(error), required)
    except Exception as error:
        if is_out_of_memory(error):
            return Finding(name, OUT_OF_MEMORY, required)
        frames = [f for f in traceback.extract_tb(error.__traceback__) if "/torch/" not in f.filename]
        return Finding(name, f"{error!r} at {frames[-1].filename}, line {frames[-1].lineno}", required)
    return Finding(name, "", required)


def check_plugin(plugin: Plugin, sizes: Sizes = _SIZES, quick: bool = False) -> Iterator[Finding]:
    """`quick` leaves out scriptability, which only an export needs."""
    if plugin.kind == "transform":
        yield _attempt("deterministic ids", partial(_transform_works, plugin))
        if not quick:
            yield _attempt("scriptable", lambda: scripting.script(plugin.code(), plugin.name), required=False)
        return

    def on_probe(check: Callable[[_Probe], None]) -> Callable[[], None]:
        return lambda: check(_Probe(plugin, sizes))

    for name, check in (("shapes", _Probe.shapes), ("repeatable", _Probe.repeatable)):
        yield (finding := _attempt(name, on_probe(check)))
        if finding.problem:  # The other checks would only echo it.
            return
    yield _attempt("no sight of future tokens", on_probe(_Probe.future))
    yield _attempt("step against teacher forcing", on_probe(_Probe.steps))
    yield _attempt("padding", on_probe(_Probe.padding))
    yield _attempt("batch independence", on_probe(_Probe.batch))
    yield _attempt("sizes of 1", partial(_sizes_of_one, plugin, sizes))
    yield _attempt("saves and reloads", on_probe(_Probe.reloads))
    if sizes.dropout:
        # With one layer, `Recurrent` has no dropout that could pass for the plugin's own.
        yield _attempt(
            "dropout", lambda: _Probe(plugin, replace(sizes, layers=1)).drops_out(), required=False
        )
    if not quick:
        yield _attempt("scriptable", on_probe(_Probe.scriptable), required=False)

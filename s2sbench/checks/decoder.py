"""A decoder against its contract."""

from collections.abc import Callable
from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from s2sbench import scripting
from s2sbench.checks.finding import expect, same
from s2sbench.checks.probe import Probe
from s2sbench.data.vocabulary import SPECIAL_IDS, UNK
from s2sbench.models.bridge import first_state, state_parts
from s2sbench.plugins.contract import Decoder, Encoded

_STEPS = 4


class _Calls(nn.Module):
    """Calls each method of a decoder, which makes TorchScript compile them."""

    def __init__(self, decoder: Any) -> None:
        super().__init__()
        self.decoder = decoder

    def forward(self, encoded: Encoded, tokens: Tensor) -> Tensor:
        state, constants = self.decoder.start(encoded)
        self.decoder.context(constants)
        return self.decoder(tokens, state, constants)[0]


class DecoderProbe(Probe):
    base = Decoder

    def draw_batch(self) -> None:
        sizes, mask = self.sizes, self.mask
        self.state = list(torch.randn(state_parts(sizes.cell), len(mask), sizes.layers, sizes.hidden))
        self.outputs = torch.randn(*mask.shape, sizes.hidden) * mask[..., None]
        self.tokens = torch.randint(SPECIAL_IDS, sizes.vocabulary, (len(mask), _STEPS))
        self.copy_ids = torch.randint(SPECIAL_IDS, sizes.vocabulary, mask.shape) * mask
        self.copy_ids[0, 0] = UNK

    def encoded(self, rows: int | None = None, padding: int = 0) -> Encoded:
        """Of new tensors, which the decoder may change."""
        return Encoded(
            [part[:rows].clone() for part in self.state],
            functional.pad(self.outputs[:rows], (0, 0, 0, padding)),
            functional.pad(self.mask[:rows], (0, padding)),
            functional.pad(self.copy_ids[:rows], (0, padding)),
        )

    def result(self, rows: int | None = None, padding: int = 0) -> Tensor:
        """[context, features] at every step: what the output layer reads."""
        state, constants = self.module.start(self.encoded(rows, padding))
        features, _ = self.module(self.tokens[:rows], state, constants)
        context = self.module.context(constants)
        if context is None:
            return features
        return torch.cat([context[:, None].expand(-1, features.size(1), -1), features], 2)

    def shapes(self) -> None:
        fc: Any = getattr(self.module, "fc", None)
        rows, vocabulary = len(self.tokens), self.sizes.vocabulary
        expect(
            type(fc) in (nn.Linear, nn.Identity), "`fc` must be an nn.Linear, or nn.Identity()", "__init__"
        )
        state, constants = self.module.start(self.encoded())
        for name, tensors in (("state", state), ("constants", constants)):
            expect(isinstance(tensors, list), f"`start` must return its {name} as a list of tensors", "start")
            expect(
                all(len(t) == rows for t in tensors),
                f"each tensor of the {name} must have rows first",
                "start",
            )
        expect(state or constants, "`start` must return some state or constants", "start")
        features = self.result()
        wanted = (rows, _STEPS, getattr(fc, "in_features", vocabulary))
        expect(
            features.shape == wanted,
            f"`fc` reads {wanted}, but context and features make {tuple(features.shape)}",
        )
        expect(fc(features).size(2) == vocabulary, "`fc` must give sizes.vocabulary values", "__init__")
        expect(not features.isnan().any(), "the features hold NaN")
        if isinstance(fc, nn.Identity):
            total = features.logsumexp(2)
            expect(
                same(total, torch.zeros_like(total)),
                "with nn.Identity() the features must be log-probabilities",
            )
        if type(self.module).copies:
            self._attends()

    def _attends(self) -> None:
        expect(hasattr(self.module, "attention"), "a decoder that copies must define `attention`")
        weights = self.module.attention(self.tokens, *self.module.start(self.encoded()))
        expect(
            isinstance(weights, Tensor) and weights.shape == (*self.tokens.shape, self.mask.size(1)),
            "`attention` must return weights [B, T, S]",
            "attention",
        )

    def future(self) -> None:
        before, words = self.result(), self.sizes.vocabulary - SPECIAL_IDS
        self.tokens[:, 2:] = SPECIAL_IDS + (self.tokens[:, 2:] - SPECIAL_IDS + 1) % words
        expect(
            same(before[:, :2], self.result()[:, :2]),
            "changing a later token changed an earlier step, so training would see the answer",
        )

    def steps(self) -> None:
        """With the rows shuffled between steps, as the search does."""
        expected = self.result()
        state, constants = self.module.start(self.encoded())
        rows = torch.arange(len(self.tokens))
        for t in range(_STEPS):
            features, state = self.module(self.tokens[rows, t : t + 1], state, [c[rows] for c in constants])
            expect(
                same(features[:, 0], expected[rows, t, -features.size(-1) :]),
                f"step {t + 1} on its own differs from teacher forcing. Whatever changes between steps "
                "belongs in the state, and whatever is fixed for a sentence in the constants",
            )
            rows, state = rows.roll(1), [part.roll(1, 0) for part in state]

    def beside_stateless(self) -> None:
        stateless = Encoded([], self.outputs, self.mask)
        self.state = first_state(stateless, len(self.state), self.sizes.layers)
        self.shapes()

    def scriptable(self) -> None:
        expected = self.result()
        features = scripting.script(_Calls(self.module), self.plugin.name)(self.encoded(), self.tokens)
        expect(same(features, expected[..., -features.size(-1) :]), "TorchScript computes other features")

    own_checks: ClassVar[dict[str, Callable[[Any], None]]] = {
        "no sight of future tokens": future,
        "step against teacher forcing": steps,
        "beside a stateless encoder": beside_stateless,
    }

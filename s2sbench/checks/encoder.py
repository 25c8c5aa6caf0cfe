"""An encoder against its contract."""

import torch
from torch import Tensor
from torch.nn import functional

from s2sbench import scripting
from s2sbench.checks.finding import expect, same
from s2sbench.checks.probe import Probe
from s2sbench.data.vocabulary import UNK
from s2sbench.plugins.contract import Encoded, Encoder


class EncoderProbe(Probe):
    base = Encoder

    def draw_batch(self) -> None:
        self.ids = torch.randint(UNK, self.sizes.source_vocabulary, self.mask.shape) * self.mask

    def encoded(self, rows: int | None = None, padding: int = 0) -> Encoded:
        return self.module(functional.pad(self.ids[:rows], (0, padding)), self.mask[:rows].sum(1))

    def result(self, rows: int | None = None, padding: int = 0) -> Tensor:
        """The outputs on real tokens, and the state."""
        encoded = self.encoded(rows, padding)
        outputs = encoded.outputs[:, : self.mask.size(1)].masked_fill(~self.mask[:rows, :, None], 0)
        return torch.cat([outputs, *encoded.state], 1)

    def shapes(self) -> None:
        encoded, hidden = self.encoded(padding=1), self.sizes.hidden
        expect(isinstance(encoded, Encoded), "`forward` must return Encoded(state, outputs, mask)")
        state, outputs, mask = encoded[:3]
        real = functional.pad(self.mask, (0, 1))
        expect(
            outputs.shape == (*real.shape, hidden),
            f"the outputs must be [B, S, sizes.hidden], here {(*real.shape, hidden)}, "
            f"not {tuple(outputs.shape)}",
        )
        expect(
            mask.dtype == torch.bool and torch.equal(mask, real),
            "the mask must be boolean [B, S], true on the first `lengths` tokens of each row",
        )
        expect(isinstance(state, list), "the state must be a list of tensors, or []")
        for part in state:
            expect(
                part.dim() == 3 and part.size(1) and part.shape[::2] == (len(real), hidden),
                f"each tensor of the state must be [B, layers, sizes.hidden], here ({len(real)}, layers, "
                f"{hidden}), not {tuple(part.shape)}. Without a state of that shape, return []",
            )
        expect(self.result().isfinite().all(), "the outputs or the state hold NaN or ∞")

    def scriptable(self) -> None:
        expected = self.result()
        self.module = scripting.script(self.module, self.plugin.name)
        expect(same(self.result(), expected), "TorchScript computes other outputs")

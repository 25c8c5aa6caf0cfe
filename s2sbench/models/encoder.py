"""The default encoder: recurrent layers that read left to right. Padding never touches its state."""

import torch
from torch import Tensor, nn

from s2sbench.models.dropout import Dropout
from s2sbench.models.recurrent import Recurrent
from s2sbench.plugins.contract import Encoded, Encoder, Sizes


def _rotate(x: Tensor, shifts: Tensor) -> Tensor:
    """Row b of x [B, S, …] rolled left by shifts[b]."""
    batch, steps = x.size(0), x.size(1)
    places = (torch.arange(steps, device=x.device) + shifts.unsqueeze(1)) % steps
    places = places + steps * torch.arange(batch, device=x.device).unsqueeze(1)
    return x.flatten(0, 1).index_select(0, places.flatten()).view_as(x)


class RecurrentEncoder(Encoder):
    """Embedding → recurrent layers of the run's cell."""

    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.embedding = nn.Embedding(sizes.source_vocabulary, sizes.embed)
        self.dropout = Dropout(sizes.dropout)
        self.lstm = Recurrent(sizes.embed, sizes)
        self.expects_padding = True

    def forward(self, ids: Tensor, lengths: Tensor) -> Encoded:
        """ids [B, S] are right-padded."""
        mask = torch.arange(ids.size(1), device=ids.device) < lengths.unsqueeze(1)
        if not self.expects_padding:
            outputs, state = self._unpadded(ids)
        elif self.lstm.mode == "LSTM":
            outputs, state = self._lstm(ids, lengths, mask)
        else:
            outputs, state = self._without_memory_cell(ids, lengths, mask)
        return Encoded(state, outputs, mask)

    def _unpadded(self, ids: Tensor) -> tuple[Tensor, list[Tensor]]:
        """No work but that of the equations, on which FLOPs are counted."""
        x = self.embedding(ids)
        return self.lstm(x, self.lstm.zero_state(x))

    def _lstm(self, ids: Tensor, lengths: Tensor, mask: Tensor) -> tuple[Tensor, list[Tensor]]:
        """Packed sequences are slow, so padding moves to the left, where an extra input shuts the
        input gate and the state stays exactly zero."""
        hidden = self.lstm.hidden_size
        x = self.embedding(_rotate(ids, lengths))
        padding = (~mask.flip(1)).unsqueeze(2)
        shut = (torch.arange(4 * hidden, device=ids.device) < hidden).unsqueeze(1) * -1e4
        zero = x.new_zeros(ids.size(0), 1, hidden)
        hs, cs = [], []
        for layer in range(self.lstm.num_layers):
            weights = self.lstm.layer_weights(layer)
            weights[0] = torch.cat([weights[0], shut.to(weights[0].dtype)], 1)
            x, state = self.lstm.run(
                torch.cat([self.dropout(x), padding.to(x.dtype)], 2), [zero, zero], weights
            )
            hs.append(state[0])
            cs.append(state[1])
        return _rotate(x, ids.size(1) - lengths), [torch.cat(hs, 1), torch.cat(cs, 1)]

    def _without_memory_cell(self, ids: Tensor, lengths: Tensor, mask: Tensor) -> tuple[Tensor, list[Tensor]]:
        """A cell without c has its final state among its outputs."""
        x = self.embedding(ids)
        zero = x.new_zeros(ids.size(0), 1, self.lstm.hidden_size)
        last = (lengths - 1).clamp(min=0).view(-1, 1, 1).expand_as(zero)
        hs = []
        for layer in range(self.lstm.num_layers):
            x, _ = self.lstm.run(self.dropout(x), [zero], self.lstm.layer_weights(layer))
            x = x * mask.unsqueeze(2)
            hs.append(x.gather(1, last))
        return x, [torch.cat(hs, 1)]

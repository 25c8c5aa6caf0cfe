"""Recurrent layers of the run's cell, with their state in the shape that decoders pass around."""

import torch
from torch import Tensor, nn

from s2sbench.plugins.contract import Sizes

_MODES = {"lstm": "LSTM", "gru": "GRU", "rnn": "RNN_TANH"}


class Recurrent(nn.RNNBase):
    """`sizes.layers` layers that read `inputs` values a token, with dropout between layers."""

    def __init__(self, inputs: int, sizes: Sizes) -> None:
        dropout = sizes.dropout if sizes.layers > 1 else 0.0
        super().__init__(
            _MODES[sizes.cell], inputs, sizes.hidden, sizes.layers, batch_first=True, dropout=dropout
        )

    def forward(self, x: Tensor, state: list[Tensor]) -> tuple[Tensor, list[Tensor]]:
        """x is [B, T, inputs]; state is h, and c for an LSTM, each [B, layers, hidden]."""
        return self.run(x, state, self.weights())

    def weights(self) -> list[Tensor]:
        """weight_ih, weight_hh, bias_ih and bias_hh of each layer in turn."""
        return self._flat_weights  # type: ignore[return-value]

    def run(self, x: Tensor, state: list[Tensor], weights: list[Tensor]) -> tuple[Tensor, list[Tensor]]:
        """As many layers as `weights` describes."""
        layers = len(weights) // 4
        dropout = self.dropout if layers > 1 else 0.0
        start = [part.transpose(0, 1).contiguous() for part in state]
        if self.mode == "LSTM":
            y, h, c = torch.lstm(x, start, weights, True, layers, dropout, self.training, False, True)
            return y, [h.transpose(0, 1), c.transpose(0, 1)]
        if self.mode == "GRU":
            y, h = torch.gru(x, start[0], weights, True, layers, dropout, self.training, False, True)
        else:
            y, h = torch.rnn_tanh(x, start[0], weights, True, layers, dropout, self.training, False, True)
        return y, [h.transpose(0, 1)]

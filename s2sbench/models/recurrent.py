"""Recurrent layers of the run's cell, with their state in the shape that decoders pass around."""

import torch
from torch import Tensor, nn
from torch.nn import functional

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
        self._check_sizes(x, state)
        if not self.training or self.dropout == 0:
            return self.run(x, state, self.weights())
        # cuDNN's own dropout has a hidden random state, which nothing can save or restore.
        ends: list[list[Tensor]] = []
        for layer in range(self.num_layers):
            x = functional.dropout(x, self.dropout) if layer > 0 else x
            x, end = self.run(x, [part[:, layer : layer + 1] for part in state], self.layer_weights(layer))
            ends.append(end)
        return x, [torch.cat([end[part] for end in ends], 1) for part in range(len(state))]

    def zero_state(self, x: Tensor) -> list[Tensor]:
        """The state before anything is read, for x [B, T, inputs]."""
        zero = x.new_zeros(x.size(0), self.num_layers, self.hidden_size)
        return [zero, zero] if self.mode == "LSTM" else [zero]

    def _check_sizes(self, x: Tensor, state: list[Tensor]) -> None:
        """torch's kernels do not all check them, and may return numbers for any."""
        self.check_input(x, None)
        parts = 2 if self.mode == "LSTM" else 1
        if len(state) != parts:
            raise RuntimeError(f"Expected a state of {parts} tensors for {self.mode}, got {len(state)}")
        for part in state:
            self.check_hidden_size(part, (x.size(0), self.num_layers, self.hidden_size))

    def weights(self) -> list[Tensor]:
        """weight_ih, weight_hh, bias_ih and bias_hh of each layer in turn."""
        return self._flat_weights  # type: ignore[return-value]

    def layer_weights(self, layer: int) -> list[Tensor]:
        return self.weights()[4 * layer : 4 * layer + 4]

    def run(self, x: Tensor, state: list[Tensor], weights: list[Tensor]) -> tuple[Tensor, list[Tensor]]:
        """As many layers as `weights` describes, without dropout."""
        layers = len(weights) // 4
        start = [part.transpose(0, 1).contiguous() for part in state]
        if self.mode == "LSTM":
            y, h, c = torch.lstm(x, start, weights, True, layers, 0.0, self.training, False, True)
            return y, [h.transpose(0, 1), c.transpose(0, 1)]
        if self.mode == "GRU":
            y, h = torch.gru(x, start[0], weights, True, layers, 0.0, self.training, False, True)
        else:
            y, h = torch.rnn_tanh(x, start[0], weights, True, layers, 0.0, self.training, False, True)
        return y, [h.transpose(0, 1)]

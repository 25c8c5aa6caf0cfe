"""Recurrent layers for a loop over time, in which each step is fed something that the last one made."""

import torch
from torch import Tensor, nn

from s2sbench.models.bridge import state_parts
from s2sbench.models.dropout import Dropout
from s2sbench.plugins.contract import Sizes

_GATES = {"lstm": 4, "gru": 3, "rnn": 1}


class _Cell(nn.Module):
    """One layer, with torch's equations and order of gates."""

    def __init__(self, inputs: int, sizes: Sizes) -> None:
        super().__init__()
        self.cell = sizes.cell
        self.input = nn.Linear(inputs, _GATES[sizes.cell] * sizes.hidden, bias=False)
        self.recurrent = nn.Linear(sizes.hidden, _GATES[sizes.cell] * sizes.hidden)

    def forward(self, new: Tensor, state: list[Tensor]) -> list[Tensor]:
        """The next h, and c for an LSTM. `new` [B, gates × hidden] is the inputs' share of the gates."""
        old = self.recurrent(state[0])
        if self.cell == "lstm":
            gates = new + old
            into, forget, _, out = gates.sigmoid().chunk(4, 1)
            c = forget * state[1] + into * gates.chunk(4, 1)[2].tanh()
            return [out * c.tanh(), c]
        if self.cell == "gru":
            reset, update, _ = (new + old).sigmoid().chunk(3, 1)
            fresh = torch.tanh(new.chunk(3, 1)[2] + reset * old.chunk(3, 1)[2])
            return [fresh + update * (state[0] - fresh)]
        return [torch.tanh(new + old)]


class Cells(nn.Module):
    """`sizes.layers` layers, with dropout between them. The first reads [x, fed] at each step.

    All of x is known before the loop, so `prepare` multiplies it at once. The state is a list of
    [B, hidden]: each layer's h, and c for an LSTM, from the top layer down. So state[0] is the output.
    """

    def __init__(self, inputs: int, fed: int, sizes: Sizes) -> None:
        super().__init__()
        self.known = nn.Linear(inputs, _GATES[sizes.cell] * sizes.hidden)
        self.layers = nn.ModuleList(_Cell(sizes.hidden if i else fed, sizes) for i in range(sizes.layers))
        self.dropout = Dropout(sizes.dropout)
        self.parts = state_parts(sizes.cell)

    def start(self, state: list[Tensor]) -> list[Tensor]:
        """From an encoder's h and c, each [B, layers, hidden]."""
        return list(torch.stack(state, 2).flip(1).flatten(1, 2).unbind(1))

    def prepare(self, x: Tensor) -> list[Tensor]:
        """What each of T steps needs of x [B, T, inputs]."""
        return list(self.known(x.transpose(0, 1)).unbind(0))

    def forward(self, prepared: Tensor, fed: Tensor, state: list[Tensor]) -> list[Tensor]:
        """One step. fed is [B, fed]."""
        after: list[Tensor] = []
        for i, layer in enumerate(self.layers):
            new = layer.input(self.dropout(after[0])) if i > 0 else prepared + layer.input(fed)  # type: ignore[operator]
            end = len(state) - len(after)
            after = layer(new, state[end - self.parts : end]) + after
        return after

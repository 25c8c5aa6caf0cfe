import pytest
import torch
from torch import nn

from s2sbench import Recurrent, Sizes, scripting

CELLS = {"lstm": nn.LSTM, "gru": nn.GRU, "rnn": nn.RNN}


def start(cell, *shape):
    return [torch.randn(shape) for _ in range(2 if cell == "lstm" else 1)]


@pytest.mark.parametrize("cell", CELLS)
@pytest.mark.parametrize("scripted", [False, True])
def test_wrong_sizes_raise_torchs_errors(cell, scripted):
    layers = Recurrent(8, Sizes(10, 8, 6, layers=2, cell=cell))
    layers, error = (scripting.script(layers, "it"), torch.jit.Error) if scripted else (layers, RuntimeError)
    x, state = torch.zeros(3, 5, 8), start(cell, 3, 2, 6)
    assert layers(x, state)[0].shape == (3, 5, 6)
    for width in (4, 16):
        with pytest.raises(error, match=f"input_size. Expected 8, got {width}"):
            layers(torch.zeros(3, 5, width), state)
    with pytest.raises(error, match="must have 3 dimensions"):
        layers(x[0], state)
    for shape in [(1, 2, 6), (2, 3, 6), (3, 1, 6), (3, 2, 7), (3, 6)]:
        with pytest.raises(error, match=r"Expected hidden size \(3, 2, 6\)"):
            layers(x, [*state[:-1], torch.zeros(shape)])
    for wrong in (state[:-1], state * 2):
        with pytest.raises(error, match=f"Expected a state of {len(state)} tensors"):
            layers(x, wrong)


@pytest.mark.parametrize("cell", CELLS)
@pytest.mark.parametrize("dropout", [1e-12, 1.0])
def test_dropout_falls_between_layers_as_in_torch(cell, dropout):
    """At these rates it draws the same mask whatever the random state."""
    ours = Recurrent(8, Sizes(10, 8, 6, layers=3, cell=cell, dropout=dropout))
    theirs = CELLS[cell](8, 6, 3, batch_first=True, dropout=dropout)
    theirs.load_state_dict(ours.state_dict())
    x, state = torch.randn(2, 5, 8), start(cell, 2, 3, 6)
    layers_first = tuple(part.transpose(0, 1).contiguous() for part in state)
    y, end = theirs(x, layers_first if cell == "lstm" else layers_first[0])
    expected = y, [part.transpose(0, 1) for part in (end if cell == "lstm" else [end])]
    torch.testing.assert_close(ours(x, state), expected)


def test_the_fused_kernel_is_never_asked_for_dropout(monkeypatch):
    rates, lstm = [], torch.lstm
    monkeypatch.setattr(torch, "lstm", lambda *given: rates.append(given[5]) or lstm(*given))
    Recurrent(8, Sizes(10, 8, 6, layers=2, dropout=0.5))(torch.zeros(3, 5, 8), start("lstm", 3, 2, 6))
    assert rates == [0, 0]

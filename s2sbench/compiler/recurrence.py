"""A recurrent layer in one direction, as one operation."""

from collections.abc import Sequence

from s2sbench.compiler.graph import SELF, Domain, Op, UnsupportedError, View, computed
from s2sbench.compiler.origins import as_lookup
from s2sbench.compiler.products import added, summands
from s2sbench.compiler.sizes import Size
from s2sbench.compiler.views import consecutive, insert_axis, laid_out, narrow, reshape, select, stored

_GATES = {"lstm": 4, "gru": 3, "rnn": 1, "relu": 1}
_TIME, _GATE, _UNIT, _K, _ENTRY = range(5)


def _spread(x: View | None, shape: Sequence[Size], *axes: int) -> View | None:
    """x, whose axes are these among the operation's five."""
    if x is None:
        return None
    strides = dict(zip(axes, stored(x).strides, strict=True))
    return stored(x).moved(shape, [strides.get(axis, 0) for axis in range(5)])


def recur(
    cell: str, x: View, state: Sequence[View], weights: Sequence[View | None]
) -> tuple[View, list[View]]:
    """Outputs [time, units] and the last state, for x [time, inputs] and a state of parts [units].

    `weights` are torch's weight_ih, weight_hh, bias_ih and bias_hh.
    """
    input_weights, own_weights, input_bias, own_bias = weights
    assert input_weights is not None
    assert own_weights is not None
    if any(part and part.domain != Domain.CONSTANT for part in weights):
        raise UnsupportedError("computes a recurrent layer's weights from its input")
    steps, gates, units = x.shape[0], _GATES[cell], own_weights.shape[1]

    # The kernel adds two terms: one that it may read from a table, and one that stays over time.
    terms = summands(x, input_weights, input_bias)
    moving = next((term for term in terms if as_lookup(term)), terms[-1])
    steady = [term for term in terms if term is not moving and not term.strides[0]]
    moving = added([term for term in terms if term is moving or term.strides[0]])
    addend = reshape(consecutive(select(added(steady), 0, 0)), [gates, units]) if steady else None
    found = as_lookup(moving)
    inputs = consecutive(found.table if found else moving)

    shape = (steps, gates, units, units, inputs.shape[0] if found else 1)
    parts = len(state)
    rows = laid_out(SELF, [parts + (steps if steps != 1 else 0), units])  # h, c, then the outputs.
    refs = (
        _spread(select(rows, 0, 0), shape, _UNIT),
        _spread(select(rows, 0, 1), shape, _UNIT) if parts == 2 else None,
        _spread(narrow(rows, 0, parts, steps), shape, _TIME, _UNIT) if steps != 1 else None,
        _spread(
            reshape(inputs, [inputs.shape[0], gates, units]), shape, _ENTRY if found else _TIME, _GATE, _UNIT
        ),
        _spread(found.ids if found else None, shape, _TIME),
        _spread(addend, shape, _GATE, _UNIT),
        _spread(consecutive(state[0]), shape, _UNIT),
        _spread(consecutive(state[1]), shape, _UNIT) if parts == 2 else None,
        _spread(reshape(own_weights, [gates, units, units]), shape, _GATE, _UNIT, _K),
        _spread(own_bias and reshape(own_bias, [gates, units]), shape, _GATE, _UNIT),
    )
    rows = rows.of(computed(rows.shape[0] * units, Op("recurrent", refs, cell)))
    last = [select(rows, 0, part) for part in range(parts)]
    return narrow(rows, 0, parts, steps) if steps != 1 else insert_axis(last[0], 0), last

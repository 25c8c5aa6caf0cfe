"""Compiles a whole model: traces one sentence and one step of it, at several lengths.

The conformance check shows that rows are independent and that padding changes nothing, so one row without
padding tells all. Traces on real tensors take milliseconds, where torch.export takes seconds, and they let a
plugin read its lengths as Python numbers. The long ones expose what it does only past some length.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from s2sbench.compiler.assembly import assemble
from s2sbench.compiler.graph import Carry, Domain, Graph, UnsupportedError, Value, View
from s2sbench.compiler.lowering import RULES
from s2sbench.compiler.merging import Merged
from s2sbench.compiler.passes import optimised
from s2sbench.compiler.places import place_of
from s2sbench.compiler.sizes import Lengths, S, T, after, at, fit, product
from s2sbench.compiler.tracing import Slot, Trace
from s2sbench.compiler.translation import Translation
from s2sbench.compiler.views import broadcast, copied, dense, growing_order, laid_out
from s2sbench.data.vocabulary import BOS
from s2sbench.models.seq2seq import Seq2Seq
from s2sbench.store.models import ModelConfig
from s2sbench.store.programs import Program

_SHORT: list[Lengths] = [(7, 3), (10, 5), (13, 8), (4, 6), (6, 2)]
_LONG = (1031, 997, 499, 251, 197, 127, 97, 61, 47, 29, 19)  # The first that the model's tables allow.


@dataclass
class _Recording:
    lengths: Lengths
    trace: Trace
    inputs: list[Slot]
    first: list[Slot]
    state: list[Slot]
    next: list[Slot]
    results: list[Slot | None]


def _ids(count: int, vocabulary: int) -> Tensor:
    """From the highest id down."""
    return (vocabulary - 1 - torch.arange(count) * 7 % (vocabulary - 1))[None]


def _record(
    model: Any, config: ModelConfig, lengths: Lengths, state: list[Tensor] | None = None
) -> _Recording:
    """`state` is the one after lengths[1] steps. Without it, the model is taken through those steps."""
    trace, decoder = Trace(model.state_dict(), RULES.keys() | {"copy_", "lift_fresh"}), model.decoder
    ids, count = _ids(lengths[0], len(config.source)), torch.tensor(lengths[:1])
    empty, token = torch.zeros(1, 1, 1), _ids(1, len(config.target))
    if state is None:
        tokens = torch.cat([torch.tensor([[BOS]]), _ids(lengths[1] - 1, len(config.target))], 1)
        state = [
            part.clone(memory_format=torch.contiguous_format)
            for part in decoder(tokens, *model.start(ids, count))[1]
        ]
    inputs, states = list(map(trace.given, (ids, empty, token))), list(map(trace.given, state))
    trace.given(count, by_tokens=False)
    with trace.recording():
        encoded = model.encode(ids, count)
        if not model.has_plugins:  # These read nothing of an empty source, and so end where they began.
            encoded = encoded._replace(state=[part * (1 - empty) for part in encoded.state])
        vector = encoded.state[0][:, -1].clone()
        first, constants = decoder.start(encoded)
        context = decoder.context(constants)
        attention = (
            decoder.attention(token, [part.clone() for part in state], constants) if model.copies() else None
        )
        features, state = decoder(token, list(state), constants)
    if features.size(1) != 1:  # A slice past the end of a table is empty, and that broadcasts.
        raise ValueError(f"a step gives features of shape {list(features.shape)}")
    results = [None if own is None else trace.slot(own) for own in (features, context, vector, attention)]
    return _Recording(
        lengths, trace, inputs, list(map(trace.slot, first)), states, list(map(trace.slot, state)), results
    )


def _blank_state(short: Sequence[_Recording], lengths: Lengths) -> list[Tensor]:
    """A state of the shapes that these lengths would give. No operation depends on its numbers."""
    state = []
    for slots in zip(*(own.state for own in short), strict=False):
        parts = [own.trace.tensors[slot.number] for own, slot in zip(short, slots, strict=True)]
        shape = [fit(extents, _SHORT) for extents in zip(*(part.shape for part in parts), strict=False)]
        state.append(torch.zeros([at(extent or 0, lengths) for extent in shape], dtype=parts[0].dtype))
    return state


def _short_recordings(model: Seq2Seq, config: ModelConfig) -> list[_Recording]:
    try:
        return [_record(model, config, lengths) for lengths in _SHORT]
    except Exception as error:
        reason = f"fails while it is traced, with {type(error).__name__}: {error}"
        raise UnsupportedError(reason, place_of(error)) from error


def _long_recordings(model: Seq2Seq, config: ModelConfig, short: list[_Recording]) -> list[_Recording]:
    """With a long source, and after many steps."""
    long = []
    for choices in ([(n, 2) for n in _LONG], [(5, n) for n in _LONG]):
        for lengths in choices:
            with suppress(Exception):  # Most likely, one of its tables is shorter.
                long.append(_record(model, config, lengths, _blank_state(short, lengths)))
                break
    return long


def _carry(state: View, first: View, following: View) -> Carry:
    order = growing_order(state.shape)
    grows = following.shape == tuple(after(extent, T + 1) for extent in state.shape)
    empty = product(first.shape) == after(product(state.shape), 0) == 0
    if not grows or not (empty or first.shape == tuple(after(extent, 0) for extent in state.shape)):
        raise UnsupportedError("has a state whose shape follows no simple rule")
    following = dense(following, order)
    if following.value.domain != Domain.ROW or following.value.storage == "input":
        following = copied(following, order, Domain.ROW)
    return Carry(state.value, first if empty else dense(first, order), following)


def _graph(merged: Merged, recording: _Recording) -> Graph:
    inputs = [
        Value("input", Domain.SENTENCE, S),
        Value("input", Domain.SENTENCE, 1),
        Value("input", Domain.ROW, 1),
    ]
    states = [Value("state", Domain.PARENT, product(merged.result(slot).shape)) for slot in recording.state]
    given = {}
    for slot, value in zip(recording.inputs + recording.state, inputs + states, strict=True):
        result = merged.result(slot)
        given[slot] = replace(laid_out(value, result.shape, growing_order(result.shape)), dtype=result.dtype)
    views = Translation(merged, given)
    if not len(recording.first) == len(recording.state) == len(recording.next):
        raise UnsupportedError("has a state whose number of parts changes")
    parts = zip(recording.state, recording.first, recording.next, strict=True)
    carries = [_carry(given[state], views[first], views[following]) for state, first, following in parts]
    features, context, vector, attention = (
        dense(views[slot]) if slot else None for slot in recording.results
    )
    results = (features, context or broadcast(0, [0]), vector, attention)
    return Graph(tuple(inputs), tuple(carries), results, merged.limits(), merged.holds_weights)


def _recordings(model: Seq2Seq, config: ModelConfig) -> list[_Recording]:
    short = _short_recordings(model, config)
    # A loop over the source would run a thousand times, only to be refused.
    loops = len({len(own.trace.calls) for own in short}) == len(short)
    return short if loops else short + _long_recordings(model, config, short)


@torch.inference_mode()
def graph_of(model: Seq2Seq, config: ModelConfig) -> Graph:
    """For a model on the CPU, in eval mode. Raises UnsupportedError."""
    recordings = _recordings(model, config)
    if len({len(own.trace.calls) for own in recordings}) > 1:  # The first calls may have filled a cache.
        recordings = _recordings(model, config)
    merged = Merged([own.trace for own in recordings], [own.lengths for own in recordings])
    return optimised(_graph(merged, recordings[0]))


def compile_model(model: Seq2Seq, config: ModelConfig) -> Program:
    """As `graph_of`. The result is still unchecked."""
    graph = graph_of(model, config)
    words, arrays = assemble(graph, len(config.source))
    holds_weights = graph.holds_weights
    stored, fc = model.state_dict(), model.decoder.fc
    head: list[Any] = []
    for name in ("weight", "bias"):
        if (tensor := getattr(fc, name, None)) is not None:
            is_stored = f"decoder.fc.{name}" in stored
            head.append(f"decoder.fc.{name}" if is_stored else np.array(tensor.detach().numpy()))
            holds_weights |= not is_stored
    return Program(words, arrays, head, list(stored) if holds_weights else [])

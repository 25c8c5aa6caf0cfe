"""FLOPs of the architecture as written: forward pass, two for each multiply-add of a matrix product."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from s2sbench.data.pairs import Pair
from s2sbench.data.vocabulary import BOS, UNK
from s2sbench.decoding.members import Member
from s2sbench.models import onednn
from s2sbench.models.encoder import RecurrentEncoder
from s2sbench.models.seq2seq import Seq2Seq, restore_model
from s2sbench.plugins.contract import Encoded

_VECTOR_PRODUCTS = {
    torch.ops.aten.dot: lambda a, b, **_: 2 * a[0],
    torch.ops.aten.mv: lambda a, b, **_: 2 * a[0] * a[1],
    torch.ops.aten.addmv: lambda base, a, b, **_: 2 * a[0] * a[1],
}
_SAMPLES = 5  # Three to fit a parabola, and two to test it.


@contextmanager
def _as_written(model: Seq2Seq) -> Iterator[None]:
    """The counter cannot see into fused LSTMs, attention or Transformer layers, and it would count the
    input with which the default encoder shuts out padding."""

    def switch(fast_path_on: bool, padding: bool) -> None:
        torch.backends.mha.set_fastpath_enabled(fast_path_on)
        for module in model.modules():
            if isinstance(module, RecurrentEncoder):
                module.expects_padding = padding

    before = torch.backends.mha.get_fastpath_enabled()
    switch(False, padding=False)
    try:
        with onednn.avoided(), sdpa_kernel(SDPBackend.MATH), torch.no_grad():
            yield
    finally:
        switch(before, padding=True)


def _count(function: Callable[..., Any], *arguments: Any) -> tuple[int, Any]:
    with FlopCounterMode(display=False, custom_mapping=_VECTOR_PRODUCTS) as counter:
        result = function(*arguments)
    return counter.get_total_flops(), result


def _tabulate(cost: Callable[[int], Any], lengths: Sequence[int]) -> list[Any]:
    """`cost`, an integer or an array of them, at each of these ascending lengths.

    Costs are nearly always polynomials of degree 2 at most. So a parabola through the shortest lengths
    serves if it also meets the middle and the longest one; otherwise each half is tried on its own.
    """
    if len(lengths) <= _SAMPLES:
        return list(map(cost, lengths))
    first, half = lengths[0], len(lengths) // 2
    a, b, c = (cost(first + n) for n in range(3))

    def parabola(length: int) -> Any:
        n = length - first
        return a + n * (b - a) + n * (n - 1) // 2 * (c - 2 * b + a)

    if all(np.array_equal(parabola(length), cost(length)) for length in (lengths[half], lengths[-1])):
        return list(map(parabola, lengths))
    return _tabulate(cost, lengths[:half]) + _tabulate(cost, lengths[half:])


def _step_costs(decoder: Any, encoded: Encoded, steps: int) -> list[int]:
    def state_after(done: int) -> tuple[list[Tensor], list[Tensor]]:
        state, constants = decoder.start(encoded)
        return decoder(torch.full((1, done), BOS), state, constants)[1] if done else state, constants

    @cache
    def cost(done: int) -> int:
        return _count(decoder, torch.tensor([[BOS]]), *state_after(done))[0]

    before, after = ([part.shape for part in state_after(done)[0]] for done in (0, 1))
    return [cost(0)] * steps if before == after else _tabulate(cost, range(steps))


def _costs(model: Seq2Seq, steps: int, source: int) -> Any:
    """For a source of this length: the cost of encoding it, then of decoding 0, 1, … `steps` tokens."""
    decoder: Any = model.decoder
    encoding, encoded = _count(model.encode, torch.full((1, max(1, source)), UNK), torch.tensor([source]))
    starting, _ = _count(decoder.start, encoded)
    output = 2 * decoder.fc.weight.numel() if hasattr(decoder.fc, "weight") else 0
    decoding = np.cumsum([starting, *(cost + output for cost in _step_costs(decoder, encoded, steps))])
    return np.array([encoding * bool(encoded.mask.any()), *decoding])


def count_flops(model: Seq2Seq, lengths: Iterable[tuple[int, int]]) -> dict[str, float]:
    """Averages over pairs of lengths: of the source as encoded, and of the target with its EOS."""
    pairs = Counter(lengths)
    sources, steps = sorted({source for source, _ in pairs}), max(target for _, target in pairs)
    with _as_written(model):
        costs = dict(zip(sources, _tabulate(cache(partial(_costs, model, steps)), sources), strict=True))
    encoding = sum(n * int(costs[source][0]) for (source, _), n in pairs.items())
    decoding = sum(n * int(costs[source][1 + target]) for (source, target), n in pairs.items())
    source_tokens, target_tokens = (sum(n * pair[side] for pair, n in pairs.items()) for side in (0, 1))
    return {
        "encoder_per_token": encoding / max(1, source_tokens),
        "decoder_per_token": decoding / target_tokens,
        "per_sentence": (encoding + decoding) / pairs.total(),
    }


def flops_on(member: Member, pairs: Iterable[Pair]) -> dict[str, float]:
    config, module = member.config, member.module
    lengths = [
        (len(member.transform(config.source.encode(s))), len(config.target.encode(t)) + 1) for s, t in pairs
    ]
    return count_flops(
        module if next(module.parameters()).is_cpu else restore_model(config, member.weights), lengths
    )

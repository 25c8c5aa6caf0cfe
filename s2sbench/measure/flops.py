"""FLOPs of the architecture as written: forward pass, two for each multiply-add of a matrix product."""

from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from s2sbench.data.pairs import Pair
from s2sbench.data.vocabulary import BOS
from s2sbench.decoding.loading import Member
from s2sbench.models.seq2seq import Seq2Seq, restore_model
from s2sbench.plugins.contract import Encoded

_VECTOR_PRODUCTS = {
    torch.ops.aten.dot: lambda a, b, **_: 2 * a[0],
    torch.ops.aten.mv: lambda a, b, **_: 2 * a[0] * a[1],
    torch.ops.aten.addmv: lambda base, a, b, **_: 2 * a[0] * a[1],
}


def _count(function: Callable[..., Any], *arguments: Any) -> tuple[int, Any]:
    # The counter cannot see into oneDNN's fused LSTM, or into fused attention.
    onednn: Any = torch.backends.mkldnn
    before, onednn.enabled = onednn.enabled, False
    try:
        with (
            sdpa_kernel(SDPBackend.MATH),
            FlopCounterMode(display=False, custom_mapping=_VECTOR_PRODUCTS) as counter,
        ):
            result = function(*arguments)
    finally:
        onednn.enabled = before
    return counter.get_total_flops(), result


def _decoding_costs(decoder: Any, encoded: Encoded, steps: int) -> list[int]:
    """The cost of starting, then of each step."""
    cost, (state, constants) = _count(decoder.start, encoded)
    costs = [cost]
    output = 2 * decoder.fc.weight.numel() if hasattr(decoder.fc, "weight") else 0
    while len(costs) <= steps:
        shapes = [part.shape for part in state]
        cost, (_, state) = _count(decoder, torch.tensor([[BOS]]), state, constants)
        settled = shapes == [part.shape for part in state]
        costs += [cost + output] * (steps if settled else 1)
    return costs


@torch.no_grad()
def count_flops(model: Seq2Seq, lengths: Iterable[tuple[int, int]]) -> dict[str, float]:
    """Averages over pairs of lengths: of the source as encoded, and of the target with its EOS."""
    pairs = Counter(lengths)
    layers = model.encoder.lstm
    state = [torch.zeros(1, layers.num_layers, layers.hidden_size)] * (2 if layers.mode == "LSTM" else 1)
    per_source_token, _ = _count(layers, torch.zeros(1, 1, layers.input_size), state)
    decoding = 0
    for source in {source for source, _ in pairs}:
        targets = {target: n for (length, target), n in pairs.items() if length == source}
        mask = torch.arange(max(1, source))[None] < source
        encoded = Encoded(state, torch.zeros(*mask.shape, layers.hidden_size), mask)
        costs = _decoding_costs(model.decoder, encoded, max(targets))
        decoding += sum(n * sum(costs[: target + 1]) for target, n in targets.items())
    source_tokens, target_tokens = (sum(n * pair[side] for pair, n in pairs.items()) for side in (0, 1))
    return {
        "encoder_per_token": per_source_token,
        "decoder_per_token": decoding / target_tokens,
        "per_sentence": (per_source_token * source_tokens + decoding) / pairs.total(),
    }


def flops_on(member: Member, pairs: Iterable[Pair]) -> dict[str, float]:
    config, module = member.config, member.module
    lengths = [
        (len(member.transform(config.source.encode(s))), len(config.target.encode(t)) + 1) for s, t in pairs
    ]
    return count_flops(
        module if next(module.parameters()).is_cpu else restore_model(config, member.weights), lengths
    )

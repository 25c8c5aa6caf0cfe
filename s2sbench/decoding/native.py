"""The native backend: encoder, decoder and search in one C++ call."""

from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

from s2sbench import _core, machine
from s2sbench.decoding.backend import Backend, Found, Ids, Scores, Sources
from s2sbench.errors import UsageError
from s2sbench.store.models import ModelConfig, Weights

_LAYER = ("weight_ih", "weight_hh", "bias_ih", "bias_hh")


def _shapes(config: ModelConfig) -> dict[str, tuple[int, ...]]:
    embed, hidden, decoder = config.settings.embed, config.settings.hidden, config.variant.decoder.name
    gates = {"lstm": 4, "gru": 3, "rnn": 1}[config.settings.cell] * hidden
    shapes = {
        "encoder.embedding.weight": (len(config.source), embed),
        "decoder.embedding.weight": (len(config.target), embed),
        "decoder.fc.weight": (len(config.target), hidden if decoder == "standard" else 2 * hidden),
        "decoder.fc.bias": (len(config.target),),
    }
    for side, first in (("encoder", embed), ("decoder", embed + hidden * (decoder == "peeky"))):
        for layer in range(config.settings.layers):
            layer_shapes = (gates, hidden if layer else first), (gates, hidden), (gates,), (gates,)
            shapes |= {f"{side}.lstm.{n}_l{layer}": s for n, s in zip(_LAYER, layer_shapes, strict=True)}
    return shapes


def _pack(config: ModelConfig, weights: Weights, precision: str) -> _core.Model:
    stored = {name: array.shape for name, array in weights.items()}
    if misfits := sorted({name for name, _ in stored.items() ^ _shapes(config).items()}):
        raise UsageError(f"the stored weights do not fit config.json: {', '.join(misfits[:3])}.")
    encoder, decoder = (
        (
            weights[f"{side}.embedding.weight"],
            [[weights[f"{side}.lstm.{name}_l{i}"] for name in _LAYER] for i in range(config.settings.layers)],
        )
        for side in ("encoder", "decoder")
    )
    output = weights["decoder.fc.weight"], weights["decoder.fc.bias"]
    return _core.Model(machine.instruction_set(), precision, config.settings.cell, encoder, decoder, output)


class NativeBackend(Backend):
    name = "native"

    def __init__(self, members: Sequence[tuple[ModelConfig, Weights]], precision: str, threads: int) -> None:
        super().__init__(threads)
        self._models = tuple(_pack(config, weights, precision) for config, weights in members)
        self.recurrent = any(model.recurrent for model in self._models)

    def _call(self, method: Any, *arguments: Any) -> Any:
        workspace = self.borrow(self.threads)
        try:
            return method(workspace, self._models, *arguments)
        finally:
            self.give_back(workspace, self.threads)

    def search(
        self, sources: Sources, options: _core.SearchOptions, batch_size: int, precision: str
    ) -> Found:
        return self._call(_core.Workspace.search, sources, options, batch_size, precision)

    def score(
        self, sources: Sources, targets: Sequence[Sequence[Ids]], batch_size: int, precision: str
    ) -> Scores:
        return self._call(_core.Workspace.score, sources, targets, batch_size, precision)

    def encode(self, sources: Sources) -> NDArray[Any]:
        return self._call(_core.Workspace.encode, sources)

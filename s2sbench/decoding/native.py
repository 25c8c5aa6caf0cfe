"""The native backend: compiled programs, the output layer and the search, in one C++ call."""

from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

from s2sbench import _core, machine
from s2sbench.decoding.backend import Backend, Found, Ids, Scores, Sources
from s2sbench.errors import UsageError
from s2sbench.store.models import ModelConfig, Weights
from s2sbench.store.programs import Program, bound


def _pack(config: ModelConfig, weights: Weights, program: Program, precision: str) -> _core.Model:
    arrays, head = bound(program.arrays, weights), bound(program.head, weights)
    model = _core.Model(machine.instruction_set(), precision, program.words, arrays, head)
    if (model.source_vocabulary, model.vocabulary) != (len(config.source), len(config.target)):
        raise UsageError("the model's program does not fit its vocabularies.")
    return model


class NativeBackend(Backend):
    name = "native"

    def __init__(
        self, members: Sequence[tuple[ModelConfig, Weights, Program]], precision: str, threads: int
    ) -> None:
        super().__init__(threads)
        self._models = tuple(_pack(*member, precision) for member in members)
        self.recurrent = any(model.recurrent for model in self._models)
        self.copiers = [m for m, model in enumerate(self._models) if model.copies]

    def _call(self, method: Any, *arguments: Any, members: slice = slice(None)) -> Any:
        workspace = self.borrow(self.threads)
        try:
            return method(workspace, self._models[members], *arguments)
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

    def attention(self, member: int, source: Ids, output: Ids) -> NDArray[Any]:
        weights = self._call(_core.Workspace.attend, [[source]], output, members=slice(member, member + 1))
        return weights.reshape(len(output), -1)

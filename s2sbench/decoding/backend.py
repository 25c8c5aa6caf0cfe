"""What the Translator asks of a backend."""

import threading
from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from itertools import chain
from typing import Any

from numpy.typing import NDArray

from s2sbench import _core
from s2sbench.plugins.plugin import Plugin

Ids = Sequence[int]
Sources = Sequence[Sequence[Ids]]  # [member][sentence]
Found = list[list[_core.Hypothesis]]  # [sentence][rank]
Scores = list[list[list[float]]]  # [sentence][target][token], EOS included

_PLUGIN_TURN = threading.RLock()


def turn_for(plugins: Iterable[Plugin]) -> AbstractContextManager[Any]:
    """To hold while calling these plugins. Only the built-in ones are known to be safe in several threads."""
    return nullcontext() if all(plugin.built_in for plugin in plugins) else _PLUGIN_TURN


def tokens_emitted(hypothesis: _core.Hypothesis) -> int:
    """With the EOS that ended it."""
    return len(hypothesis.ids) + (not hypothesis.truncated)


class Backend(ABC):
    """Decodes with one model or an ensemble. A call's `precision` is the backend's own, or fp32."""

    name: str
    device = "cpu"
    note = ""  # Anything that results should say about how it ran.
    copiers: Sequence[int] = ()  # The members whose decoders copy.
    recurrent = False  # Whether it may round a decoder's recurrence.

    def __init__(self, threads: int) -> None:
        self.threads = threads
        self._idle: dict[int, list[_core.Workspace]] = defaultdict(list)

    def borrow(self, threads: int) -> _core.Workspace:
        """A workspace to `give_back`. Popping is atomic, so threads and forks need no lock."""
        try:
            return self._idle[threads].pop()
        except IndexError:
            return _core.Workspace(threads)

    def give_back(self, workspace: _core.Workspace, threads: int) -> None:
        self._idle[threads].append(workspace)

    def take_work(self) -> Counter[str]:
        """What the C++ kernels have executed since this was last called."""
        work: Counter[str] = Counter()
        for workspace in chain.from_iterable(self._idle.values()):
            work.update(workspace.take_work())
        return work

    @abstractmethod
    def search(
        self, sources: Sources, options: _core.SearchOptions, batch_size: int, precision: str
    ) -> Found: ...

    @abstractmethod
    def score(
        self, sources: Sources, targets: Sequence[Sequence[Ids]], batch_size: int, precision: str
    ) -> Scores:
        """Each token's log-probability, in each of each sentence's targets."""

    @abstractmethod
    def encode(self, sources: Sources) -> NDArray[Any]:
        """The first member's top encoder layer's final h, or the mean of a stateless encoder's outputs."""

    def attention(self, member: int, source: Ids, output: Ids) -> NDArray[Any]:
        """The weights [T, S] with which one of the `copiers` writes each token of an output."""
        raise NotImplementedError

from collections.abc import Callable, Sequence
from typing import Any, Self, TypeAlias

from numpy.typing import NDArray

_Array: TypeAlias = NDArray[Any]
_Groups: TypeAlias = Sequence[Sequence[Sequence[int]]]
_Found: TypeAlias = list[list[Hypothesis]]
_Scores: TypeAlias = list[list[list[float]]]

MAX_BEAM: int
MAX_LENGTH: int
MAX_THREADS: int
RECOMPUTE_COST: int
LAST_STEP_IF_RECURRENT: int
ROUNDED_RECURRENCE: int

def instruction_sets() -> list[str]: ...

class Hypothesis(tuple[list[int], float, bool]):
    def __new__(
        cls, fields: tuple[list[int], float, bool] | tuple[list[int], float, bool, str], /
    ) -> Self: ...
    @property
    def ids(self) -> list[int]: ...
    @property
    def score(self) -> float: ...
    @property
    def truncated(self) -> bool: ...
    @property
    def text(self) -> str: ...
    @property
    def token_scores(self) -> list[float]: ...

def give_text(found: _Found, decode: Callable[[list[int]], str], /) -> None: ...

class Sampling:
    temperature: float
    top_k: int
    top_p: float
    def __init__(self, temperature: float, top_k: int, top_p: float, /) -> None: ...

class SearchOptions:
    def __init__(
        self, beam: int, n_best: int, min_len: int, max_len: int, length_penalty: float, /
    ) -> None: ...
    def only(self, sentences: Sequence[int], /) -> SearchOptions: ...
    def with_constraints(
        self, no_repeat_ngram: int, prefixes: Sequence[Sequence[int]], /
    ) -> SearchOptions: ...
    def with_sampling(self, sampling: Sampling, seeds: Sequence[int], /) -> SearchOptions: ...
    def with_limits(self, limits: Sequence[int], /) -> SearchOptions: ...

class Decoding:
    tokens: _Array
    parents: _Array
    sentences: _Array
    forced: _Array
    banned: list[list[int]]
    sampling: Sampling | None
    uniforms: list[float]
    k: int
    allow_eos: bool
    plain: bool
    def __len__(self) -> int: ...
    def write_rows(self, table: _Array, /) -> None: ...
    def advance(self, tokens: _Array, logp: _Array, /) -> None: ...

class BeamSearch(Decoding):
    def __init__(self, options: SearchOptions, sentences: int, /) -> None: ...
    def found(self) -> _Found: ...

class TeacherForcing(Decoding):
    def __init__(self, targets: _Groups, /) -> None: ...
    def scores(self) -> _Scores: ...

class Model:
    source_vocabulary: int
    vocabulary: int
    copies: bool
    recurrent: bool
    def __init__(
        self, isa: str, precision: str, words: _Array, arrays: Sequence[_Array], head: Sequence[_Array], /
    ) -> None: ...

class Projection:
    def __init__(
        self, isa: str, precision: str, weights: _Array, bias: _Array | None, context_width: int, /
    ) -> None: ...
    @staticmethod
    def identity(isa: str, vocabulary: int, /) -> Projection: ...

class Workspace:
    def __init__(self, threads: int, /) -> None: ...
    def search(
        self,
        models: tuple[Model, ...],
        sources: _Groups,
        options: SearchOptions,
        batch_size: int,
        precision: str,
        /,
    ) -> _Found: ...
    def score(
        self,
        models: tuple[Model, ...],
        sources: _Groups,
        targets: _Groups,
        batch_size: int,
        precision: str,
        /,
    ) -> _Scores: ...
    def encode(self, models: tuple[Model, ...], sources: _Groups, /) -> _Array: ...
    def attend(self, models: tuple[Model, ...], sources: _Groups, target: Sequence[int], /) -> _Array: ...
    def bind(
        self, members: tuple[Projection, ...], contexts: Sequence[_Array], precision: str, /
    ) -> None: ...
    def answer(self, decoding: Decoding, features: Sequence[_Array], /) -> tuple[_Array, _Array]: ...
    def take_work(self) -> dict[str, int]: ...

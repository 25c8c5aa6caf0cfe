"""Records the tensor operations that some code runs, on real tensors of given lengths."""

import sys
from collections.abc import Callable, Container, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from enum import Flag, auto
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch._decomp import decomposition_table
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.weak import WeakIdKeyDictionary

from s2sbench.compiler.graph import UnsupportedError

_LIBRARIES = (str(Path(torch.__file__).parent), str(Path(__file__).parent))
_LARGEST_EXACT = 1 << 24  # The engine holds integers as floats.
_READERS = (Tensor.tolist, Tensor.numpy, Tensor.__array__)  # They bypass torch's dispatcher.
_BY_SHAPE = {"_pack_padded_sequence": 1, "_pad_packed_sequence": 1}  # The result that tells only lengths.


class Depends(Flag):
    """On what a tensor's numbers depend, beside the lengths."""

    WEIGHTS = auto()
    TOKENS = auto()


@dataclass(eq=False)
class Memory:
    """What a tensor shares with its views."""

    depends: Depends
    tensors: list[int] = field(default_factory=list)


@dataclass
class Seen:
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int
    dtype: torch.dtype
    memory: Memory
    depends: Depends  # When it was made.
    numbers: Tensor | None  # Unless they depend on tokens.
    name: str | None = None  # Of a stored weight.


@dataclass(frozen=True)
class Slot:
    """A tensor, by its place in `Trace.tensors`."""

    number: int


@dataclass
class Call:
    name: str  # As `add.Tensor`.
    arguments: list[Any]  # All of them, in the schema's order.
    results: list[Slot]
    place: str


def _place() -> str:
    frame = sys._getframe()
    while frame.f_back and frame.f_code.co_filename.startswith(_LIBRARIES):
        frame = frame.f_back
    return f"{frame.f_code.co_filename}:{frame.f_lineno}"


def _tensors(value: Any) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _tensors(item)


def _identity(tensor: Tensor) -> tuple[Any, ...]:
    return tensor.data_ptr(), tensor.shape, tensor.stride()


class _Readers(TorchFunctionMode):
    """It also keeps nn.MultiheadAttention and its kin from their fused paths."""

    def __init__(self, read: Callable[[Tensor], None]) -> None:
        super().__init__()
        self.read = read

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in _READERS:
            self.read(args[0])
        return func(*args, **kwargs or {})


class Trace(TorchDispatchMode):
    """Operations that are not `known` are recorded as the simpler ones that torch can break them into."""

    def __init__(self, weights: Mapping[str, Tensor], known: Container[str]) -> None:
        super().__init__()
        self.tensors: list[Seen] = []
        self.calls: list[Call] = []
        self.refusal: UnsupportedError | None = None  # Not raised here, where a plugin could catch it.
        self.reads_weights = False  # As Python numbers, which a program then holds.
        self._names = {_identity(tensor): name for name, tensor in weights.items() if tensor.is_contiguous()}
        self._known, self._slots = known, WeakIdKeyDictionary()

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """Otherwise torch imports its compiler, which takes ten times as long as all the tracing."""
        return False

    @contextmanager
    def recording(self) -> Iterator[None]:
        with _Readers(self._read), self:
            yield

    def given(self, tensor: Tensor, by_tokens: bool = True) -> Slot:
        return self._add(tensor, Memory(Depends.TOKENS if by_tokens else Depends(0)))

    def slot(self, tensor: Tensor) -> Slot:
        if tensor not in self._slots:
            slot = self._add(tensor, Memory(Depends.WEIGHTS))
            self.tensors[slot.number].name = self._names.get(_identity(tensor))
        return self._slots[tensor]

    def _seen(self, tensor: Tensor) -> Seen:
        return self.tensors[self.slot(tensor).number]

    def _add(self, tensor: Tensor, memory: Memory) -> Slot:
        numbers = None if Depends.TOKENS in memory.depends else tensor if memory.depends else tensor.clone()
        memory.tensors.append(len(self.tensors))
        layout = tuple(tensor.shape), tensor.stride(), int(tensor.storage_offset())
        self.tensors.append(Seen(*layout, tensor.dtype, memory, memory.depends, numbers))
        self._slots[tensor] = slot = Slot(len(self.tensors) - 1)
        return slot

    def _refuse(self, reason: str) -> None:
        if not self.refusal:
            self.refusal = UnsupportedError(reason)
            self.refusal.place = _place()

    def _read(self, tensor: Tensor) -> None:
        depends = self._seen(tensor).memory.depends
        self.reads_weights |= Depends.WEIGHTS in depends
        if Depends.TOKENS in depends:
            self._refuse("turns a tensor that depends on the tokens into a Python value")

    def _as_slots(self, value: Any) -> Any:
        if isinstance(value, list | tuple):
            return [self._as_slots(item) for item in value]
        return self.slot(value) if isinstance(value, Tensor) else value

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, name = kwargs or {}, func.overloadpacket.__name__
        if func.__name__ not in self._known and name not in self._known:
            with self:
                result = self._simpler(func, name, args, kwargs)
            if result is not NotImplemented:
                return result
        rest = func._schema.arguments[len(args) :]
        arguments = [*args, *(kwargs.get(own.name, own.default_value) for own in rest)]
        slots = self._as_slots(arguments)
        result = func(*args, **kwargs)
        if name == "copy_":
            self._write(*args[:2])
            self.calls.append(Call(name, slots, [], _place()))
        elif func._schema.is_mutable:
            self._refuse(f"uses {name} to change a tensor")
        elif outputs := list(_tensors(result)):
            results = [self._result(name, i, own, arguments) for i, own in enumerate(outputs)]
            self.calls.append(Call(func.__name__, slots, results, _place()))
        elif result is not None:
            for tensor in _tensors(arguments):
                self._read(tensor)
        return result

    def _simpler(self, func: Any, name: str, args: Any, kwargs: Any) -> Any:
        if name.startswith("__i") and name != "__invert__":  # As __iand__.
            return args[0].copy_(getattr(torch.ops.aten, "__" + name[3:])(*args, **kwargs))
        if name.endswith("_") and not name.endswith("__") and hasattr(torch.ops.aten, name[:-1]):
            result = getattr(torch.ops.aten, name[:-1])(*args, **kwargs)
            if torch.Tag.inplace_view not in func.tags:
                return args[0].copy_(result)
            with torch._C._DisableTorchDispatch():
                self._slots[func(*args, **kwargs)] = self.slot(result)
            return args[0]
        result = func.decompose(*args, **kwargs)
        if result is NotImplemented and name in _BROKEN_UP and func in decomposition_table:
            return decomposition_table[func](*args, **kwargs)
        return result

    def _write(self, target: Tensor, source: Tensor) -> None:
        memory = self._seen(target).memory
        if (
            self.tensors[memory.tensors[0]].depends == Depends.WEIGHTS
            and self.tensors[memory.tensors[0]].name
        ):
            self._refuse("changes one of its own weights or buffers")
        memory.depends |= self._seen(source).memory.depends

    def _result(self, name: str, index: int, tensor: Tensor, arguments: list[Any]) -> Slot:
        inputs = list(_tensors(arguments))
        if tensor.dtype in (torch.half, torch.bfloat16):
            self._refuse(f"computes in {tensor.dtype}")
        if name == "lift_fresh":  # torch.tensor(…), of Python numbers.
            return self._add(tensor, Memory(Depends(0)))
        address = tensor.untyped_storage().data_ptr()
        for other in inputs:
            if address and other.untyped_storage().data_ptr() == address:
                return self._add(tensor, self._seen(other).memory)
        if name.startswith("new_") or name.endswith("_like") or _BY_SHAPE.get(name) == index:
            inputs = []
        elif name.endswith("_as"):
            inputs = inputs[:1]
        depends = Depends(0)
        for other in inputs:
            depends |= self._seen(other).memory.depends
        if "empty" in name:
            tensor.zero_()
        whole = not tensor.is_floating_point() and not tensor.is_complex() and tensor.dtype != torch.bool
        if whole and Depends.TOKENS in depends and tensor.numel() and tensor.abs().max() > _LARGEST_EXACT:
            self._refuse(f"computes integers above {_LARGEST_EXACT:,}")
        return self._add(tensor, Memory(depends))


#: Operations whose decompositions, in torch's table, lead to ones that the engine has.
_BROKEN_UP = {
    *(
        "celu",
        "elu",
        "hardshrink",
        "hardsigmoid",
        "hardswish",
        "hardtanh",
        "leaky_relu",
        "mish",
        "_prelu_kernel",
    ),
    *("softplus", "softshrink", "threshold", "log_sigmoid_forward", "logit", "addcmul", "addcdiv", "lerp"),
    *(
        "tril",
        "triu",
        "roll",
        "nan_to_num",
        "_weight_norm_interface",
        "logaddexp",
        "_trilinear",
        "index_fill",
    ),
    *("reflection_pad1d", "replication_pad1d", "slice_scatter", "select_scatter", "xlogy", "sgn"),
}

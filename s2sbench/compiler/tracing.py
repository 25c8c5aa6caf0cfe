"""Records the tensor operations that some code runs, on real tensors of given lengths."""

import sys
from collections.abc import Callable, Container, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from enum import Flag, auto
from functools import reduce
from operator import or_
from typing import Any

import torch
from torch import Tensor
from torch._decomp import decomposition_table
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.weak import WeakIdKeyDictionary

from s2sbench.compiler.branches import RELATIONS, Comparison, watched
from s2sbench.compiler.graph import UnsupportedError
from s2sbench.compiler.places import is_library, place

# The engine holds integers as floats, which are exact up to 2²⁴. Other tokens may give larger ones.
_LARGEST_EXACT, _LARGEST_BY_TOKENS = 1 << 24, 1 << 20
_READERS = (Tensor.tolist, Tensor.numpy, Tensor.__array__)  # They bypass torch's dispatcher.
_MEASURES = (Tensor.size, Tensor.shape.__get__, Tensor.numel, Tensor.item, Tensor.tolist)  # type: ignore[attr-defined]
_PACKING = ("_pack_padded_sequence", "_pad_packed_sequence")
_FAST_PATH_TEST = "_nested_tensor_from_mask_left_aligned"  # Its answer changes no result.

#: Operations whose decompositions, in torch's table, lead to ones that the engine has.
_BROKEN_UP = {
    *("celu", "elu", "hardshrink", "hardsigmoid", "hardswish", "hardtanh", "leaky_relu", "mish", "softplus"),
    *("_prelu_kernel", "softshrink", "threshold", "log_sigmoid_forward", "logit", "addcmul", "addcdiv"),
    *("lerp", "tril", "triu", "roll", "_weight_norm_interface", "logaddexp", "index_fill"),
    *("reflection_pad1d", "replication_pad1d", "slice_scatter", "select_scatter", "xlogy", "sgn", "eye"),
}


class Depends(Flag):
    """On what a tensor's numbers depend, beside the lengths."""

    WEIGHTS = auto()
    TOKENS = auto()  # Or on chance.


@dataclass(eq=False)
class Memory:
    """What a tensor shares with its views."""

    depends: Depends
    outside: bool = False  # It was there before the trace, as weights are.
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
    reads: list[Slot]  # Those whose numbers matter.
    results: list[Slot]
    place: str


def _tensors(value: Any) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _tensors(item)


def _identity(tensor: Tensor) -> tuple[Any, ...]:
    return tensor.data_ptr(), tensor.shape, tensor.stride()


def _read_by(name: str, arguments: list[Any]) -> list[Tensor]:
    """The arguments whose numbers matter, and not just their shapes."""
    if name.startswith("new_") or name.endswith("_like") or name == "lift_fresh":
        return []
    return list(_tensors(arguments[:1] if name.endswith("_as") else arguments))


class _Readers(TorchFunctionMode):
    """Sees what Python reads of tensors. It also keeps nn.MultiheadAttention from its fused path."""

    def __init__(self, read: Callable[[Tensor], None], comparisons: list[Comparison]) -> None:
        super().__init__()
        self.read, self.comparisons = read, comparisons

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in _READERS:
            self.read(args[0])
        result = func(*args, **kwargs or {})
        if func in _MEASURES and not is_library(sys._getframe(1).f_code.co_filename):
            return watched(result, self.comparisons)
        return result


class Trace(TorchDispatchMode):
    """Operations that are not `known` are recorded as the simpler ones that torch can break them into."""

    def __init__(self, weights: Mapping[str, Tensor], known: Container[str]) -> None:
        super().__init__()
        self.tensors: list[Seen] = []
        self.calls: list[Call] = []
        self.comparisons: list[Comparison] = []
        self.refusal: UnsupportedError | None = None  # Not raised here, where a plugin could catch it.
        self.reads_weights = False  # As Python numbers, which a program then holds.
        self._names = {_identity(tensor): name for name, tensor in weights.items() if tensor.is_contiguous()}
        self._tests: dict[Slot, Comparison] = {}  # As `lengths.max() > 512`, in case Python reads it.
        self._known, self._slots = known, WeakIdKeyDictionary()

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """Otherwise torch imports its compiler, which takes ten times as long as all the tracing."""
        return False

    @contextmanager
    def recording(self) -> Iterator[None]:
        with _Readers(self._read, self.comparisons), self:
            yield

    def given(self, tensor: Tensor, by_tokens: bool = True) -> Slot:
        return self._add(tensor, Memory(Depends.TOKENS if by_tokens else Depends(0)))

    def slot(self, tensor: Tensor) -> Slot:
        if tensor not in self._slots:
            slot = self._add(tensor, Memory(Depends.WEIGHTS, outside=True))
            self.tensors[slot.number].name = self._names.get(_identity(tensor))
        return self._slots[tensor]

    def _seen(self, tensor: Tensor) -> Seen:
        return self.tensors[self.slot(tensor).number]

    def _depends(self, slots: list[Slot]) -> Depends:
        return reduce(or_, (self.tensors[slot.number].memory.depends for slot in slots), Depends(0))

    def _add(self, tensor: Tensor, memory: Memory) -> Slot:
        numbers = None
        if Depends.TOKENS not in memory.depends:
            numbers = tensor if memory.outside else tensor.clone()
        memory.tensors.append(len(self.tensors))
        layout = tuple(tensor.shape), tensor.stride(), int(tensor.storage_offset())
        self.tensors.append(Seen(*layout, tensor.dtype, memory, memory.depends, numbers))
        self._slots[tensor] = slot = Slot(len(self.tensors) - 1)
        return slot

    def _refuse(self, reason: str) -> None:
        self.refusal = self.refusal or UnsupportedError(reason, place())

    def _read(self, tensor: Tensor) -> None:
        depends = self._seen(tensor).memory.depends
        if test := self._tests.get(self.slot(tensor)):
            self.comparisons.append(test)
        self.reads_weights |= Depends.WEIGHTS in depends
        if Depends.TOKENS in depends:
            self._refuse("turns a tensor that depends on the tokens or the state into a Python value")

    def _as_slots(self, value: Any) -> Any:
        if isinstance(value, list | tuple):
            return [self._as_slots(item) for item in value]
        return self.slot(value) if isinstance(value, Tensor) else value

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, name = kwargs or {}, func.overloadpacket.__name__
        known = func.__name__ in self._known or name in self._known
        if not known:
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
            self.calls.append(Call(name, slots, [], [], place()))
        elif func._schema.is_mutable:
            self._refuse(f"uses {name} to change a tensor")
        elif outputs := list(_tensors(result)):
            chance = torch.Tag.nondeterministic_seeded in func.tags and not known
            reads = list(map(self.slot, _read_by(name, arguments)))
            depends = Depends.TOKENS if chance else self._depends(reads)
            # The second result of packing or padding tells only lengths.
            each = [depends, Depends(0)] if name in _PACKING else [depends] * len(outputs)
            results = [self._result(name, *own, arguments) for own in zip(outputs, each, strict=False)]
            self.calls.append(Call(func.__name__, slots, reads, results, place()))
            if name in RELATIONS and not depends and result.numel() == 1:
                self._note_test(results[0], name, *arguments[:2])
        elif result is not None and name != _FAST_PATH_TEST:
            for tensor in _tensors(arguments):
                self._read(tensor)
        return result

    def _note_test(self, slot: Slot, relation: str, *sides: Any) -> None:
        with torch._C.DisableTorchFunction():
            a, b = (side.item() if isinstance(side, Tensor) else side for side in sides)
        if isinstance(a, int) and isinstance(b, int):
            self._tests[slot] = Comparison(RELATIONS[relation], a - b, place())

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
        if memory.outside:
            self._refuse("changes one of its own weights or buffers")
        memory.depends |= self._seen(source).memory.depends

    def _result(self, name: str, tensor: Tensor, depends: Depends, arguments: list[Any]) -> Slot:
        if name == "lift_fresh":  # torch.tensor(…), of Python numbers.
            return self._add(tensor, Memory(Depends(0)))
        address = tensor.untyped_storage().data_ptr()
        for other in _tensors(arguments):
            if address and other.untyped_storage().data_ptr() == address:
                return self._add(tensor, self._seen(other).memory)
        if "empty" in name:
            tensor.zero_()
        self._check_exact(name, tensor, depends)
        return self._add(tensor, Memory(depends))

    def _check_exact(self, name: str, tensor: Tensor, depends: Depends) -> None:
        if tensor.dtype in (torch.half, torch.bfloat16):
            self._refuse(f"computes in {tensor.dtype}")
        by_tokens = Depends.TOKENS in depends
        if tensor.dtype in (torch.int32, torch.int64) and tensor.numel() and (by_tokens or name == "mul"):
            largest = _LARGEST_BY_TOKENS if by_tokens else _LARGEST_EXACT
            if tensor.abs().max() > largest:
                self._refuse(f"computes integers above {largest:,}")

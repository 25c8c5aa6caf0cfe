"""The identity of a class or function as it is in memory: its code, and all that this uses.

It ignores files, lines, cells and addresses, so that it is the same in a new process.
"""

import dis
import hashlib
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from importlib import util
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from s2sbench.plugins import snapshot

_PLAIN = type(None), type(...), bool, int, float, complex, str, bytes
#: These follow the layout of the source, and which of its imports were compiled with it.
_PADDING = "NOP", "PUSH_NULL", "EXTENDED_ARG"


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    """Its own, and those of the functions within it."""
    for instruction in dis.get_instructions(code):
        yield instruction
        if isinstance(instruction.argval, CodeType):
            yield from _instructions(instruction.argval)


class Fingerprint:
    """Follows what an object uses, up to the installed libraries, which it knows by name only."""

    def __init__(self, root: Any) -> None:
        self.modules: set[str] = set()  # The user's own, where they define any of it.
        self.files: dict[str, str] = {}  # The module of each file or notebook cell that does.
        self.constants: dict[str, Any] = {}
        self._package = str(getattr(root, "__module__", "")).partition(".")[0]
        self._known: dict[int, tuple[Any, str]] = {}  # Holding each value keeps its id from being reused.
        self.digest = self._digest(root)

    def _is_own(self, module: str) -> bool:
        top = module.partition(".")[0]
        if top == "__main__":
            return True
        if top in snapshot.LIBRARIES or top in sys.stdlib_module_names:
            return False
        spec = getattr(sys.modules.get(module), "__spec__", None)
        return top == self._package or spec is None or not snapshot.is_library(spec)

    def _digest(self, value: Any) -> str:
        if type(value) in _PLAIN:
            return repr(value)
        if id(value) not in self._known:
            self._known[id(value)] = value, f"within {getattr(value, '__qualname__', 'itself')}"
            parts = [type(value).__name__, *map(self._digest, self._parts(value))]
            self._known[id(value)] = value, hashlib.sha256(repr(parts).encode()).hexdigest()
        return self._known[id(value)][1]

    def _parts(self, value: Any) -> list[Any]:
        match value:
            case ModuleType():
                return [value.__name__]
            case CodeType():
                return self._code(value)
            case FunctionType():
                return self._function(value)
            case type():
                return self._class(value)
            case MethodType():
                return [value.__func__, value.__self__]
            case property():
                return [value.fget, value.fset]
            case cached_property():
                return [value.func]
            case set() | frozenset():
                return sorted(map(self._digest, value))
        if type(value) in (list, tuple, dict):
            return list(value.items() if type(value) is dict else value)
        return self._state(value)

    def _state(self, value: Any) -> list[Any]:
        if hasattr(value, "__wrapped__"):  # A static method, or a cached function.
            return [value.__wrapped__]
        if hasattr(value, "dtype") and hasattr(value, "tolist"):  # A tensor's pickle holds its address.
            return [str(value.dtype), repr(value.tolist())]
        try:
            state = value.__reduce_ex__(4)
        except Exception:  # A lock or a stream, say. A TorchScript function has its code.
            return [getattr(value, "code", None)]
        if isinstance(state, str):
            return [state]
        return [list(part) if isinstance(part, Iterator) else part for part in state]

    def _code(self, code: CodeType) -> list[Any]:
        kept = [each for each in dis.get_instructions(code) if each.opname not in _PADDING]

        def index(offset: int) -> int:
            return sum(each.offset < offset for each in kept)

        def argument(each: dis.Instruction) -> Any:
            if each.opcode in dis.hasjrel:
                return index(each.argval)
            return code.co_consts[each.arg or 0] if each.opcode in dis.hasconst else each.argval

        steps = [(each.opname.replace("METHOD", "ATTR"), argument(each)) for each in kept]
        entries = dis.Bytecode(code).exception_entries  # type: ignore[attr-defined]
        handlers = [(index(e.start), index(e.end), index(e.target)) for e in entries]
        return [code.co_varnames, code.co_argcount, steps, handlers]

    def _function(self, function: FunctionType) -> list[Any]:
        code, module = function.__code__, function.__globals__.get("__name__", "__main__")
        if not self._is_own(module):
            return [module, function.__qualname__, getattr(function, "__wrapped__", None)]
        self.modules.add(module)
        self.files[code.co_filename] = module
        instructions = list(_instructions(code))
        names = sorted({i.argval for i in instructions if i.opcode in dis.hasname})
        read = {i.argval for i in instructions if i.opname in ("LOAD_GLOBAL", "LOAD_NAME")}
        used = {name: function.__globals__[name] for name in sorted(read & function.__globals__.keys())}
        self.constants |= {name: v for name, v in used.items() if type(v) in (*_PLAIN, tuple, list, dict)}
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            with suppress(ValueError):  # Not yet assigned.
                used[name] = cell.cell_contents
        used |= self._imported(instructions, function.__globals__.get("__package__"))
        attributes = [self._attributes(value, names, set()) for value in used.values()]
        return [code, function.__defaults__, function.__kwdefaults__, used, attributes]

    def _imported(self, instructions: list[dis.Instruction], package: str | None) -> dict[str, ModuleType]:
        """The user's own modules that a function imports when it runs."""
        found, steps = {}, [each for each in instructions if each.opname not in _PADDING]
        for level, names, instruction in zip(steps, steps[1:], steps[2:], strict=False):
            if instruction.opname == "IMPORT_NAME":
                with suppress(ImportError, ValueError):
                    name = util.resolve_name("." * level.argval + instruction.argval, package)
                    spec = util.find_spec(name.partition(".")[0])
                    if spec and self._is_own(spec.name) and not snapshot.is_library(spec):
                        found[f"import {name}"] = __import__(name, fromlist=names.argval or ["__name__"])
        return found

    def _attributes(self, module: Any, names: list[str], seen: set[str]) -> list[Any]:
        """Those of the user's own module that code with these names may read, as in `helper.SCALE`."""
        if not isinstance(module, ModuleType) or module.__name__ in seen or not self._is_own(module.__name__):
            return []
        self.modules.add(module.__name__)
        values = {name: vars(module)[name] for name in names if name in vars(module) and name[:2] != "__"}
        return [values, [self._attributes(v, names, seen | {module.__name__}) for v in values.values()]]

    def _class(self, cls: type) -> list[Any]:
        if not self._is_own(cls.__module__):
            return [cls.__module__, cls.__qualname__]
        self.modules.add(cls.__module__)
        if file := getattr(sys.modules.get(cls.__module__), "__file__", None):
            self.files[file] = cls.__module__
        # Python adds and fills some double-underscore attributes only once they are asked for.
        members = {n: v for n, v in vars(cls).items() if n[:2] != "__" or isinstance(v, FunctionType)}
        return [cls.__name__, cls.__bases__, sorted(members.items())]

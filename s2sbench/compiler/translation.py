"""Goes through a merged trace, and builds the graph that computes each of its tensors."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from s2sbench.compiler.graph import SELF, Domain, UnsupportedError, View, computed
from s2sbench.compiler.lowering import RULES
from s2sbench.compiler.lowering.arithmetic import ON_COMPLEX, cast
from s2sbench.compiler.merging import Merged
from s2sbench.compiler.sizes import product
from s2sbench.compiler.tracing import Call, Slot
from s2sbench.compiler.views import broadcast, mapping


class Translation:
    """A tensor that the engine cannot compute raises UnsupportedError only once something needs it."""

    def __init__(self, merged: Merged, given: dict[Slot, View]) -> None:
        self.merged = merged
        self._views: dict[Slot, View | UnsupportedError] = dict(given)
        for call, arguments in merged.calls():
            self._translate(call, arguments)

    def __getitem__(self, slot: Slot) -> View:
        if slot not in self._views:
            found = self.merged.by_lengths(slot) or self.merged.unchanging(slot)
            self._views[slot] = found or UnsupportedError("keeps a tensor that changes from call to call")
        if isinstance(view := self._views[slot], UnsupportedError):
            raise view
        return view

    def _resolved(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self._resolved(item) for item in value]
        return self[value] if isinstance(value, Slot) else value

    def _translate(self, call: Call, arguments: list[list[Any]]) -> None:
        try:
            if call.name == "copy_":
                self._write(*call.arguments[:2])
            else:
                self._views.update(zip(call.results, self._results(call, arguments), strict=True))
        except UnsupportedError as error:
            error.place = error.place or call.place
            self._views.update(dict.fromkeys(call.results or self.merged.sharing(call.arguments[0]), error))

    def _results(self, call: Call, arguments: list[list[Any]]) -> list[View]:
        """What torch computed stands in for the operation only where no other length could change it."""
        constant = all(self[slot].domain == Domain.CONSTANT for slot in call.reads)
        settled = not call.reads or (constant and all(own == arguments[0] for own in arguments))
        if settled and (known := self._each(self.merged.by_lengths, call)):
            return known
        try:
            return self._lowered(call, arguments)
        except UnsupportedError:
            if not settled or not (known := self._each(self.merged.unchanging, call)):
                raise
            self.merged.holds_weights |= any(map(self.merged.made_of_weights, call.results))
            return known

    @staticmethod
    def _each(find: Callable[[Slot], View | None], call: Call) -> list[View]:
        """A view for each result, or else none."""
        found = list(filter(None, map(find, call.results)))
        return found if len(found) == len(call.results) else []

    def _lowered(self, call: Call, arguments: list[list[Any]]) -> list[View]:
        name = call.name.partition(".")[0]
        values = self._resolved(self.merged.argument(arguments))
        if not (rule := RULES.get(call.name) or RULES.get(name)):
            raise UnsupportedError(f"uses {name}, which the engine lacks")
        if name not in ON_COMPLEX and any(self[slot].dtype == "complex" for slot in call.reads):
            raise UnsupportedError(f"uses {name} on complex numbers, which the engine lacks")
        results = list(map(self.merged.result, call.results))
        try:
            found = rule(results[0] if len(results) == 1 else results, *values)
        except (
            TypeError,
            ValueError,
            IndexError,
            AttributeError,
        ) as error:  # Arguments that no rule foresaw.
            raise UnsupportedError(f"uses {name} in a way that the engine lacks") from error
        views = [found] if isinstance(found, View) else found
        if [view.shape for view in views] != [result.shape for result in results]:
            raise UnsupportedError(f"uses {name} in a way that the engine lacks")
        return [replace(view, dtype=result.dtype) for view, result in zip(views, results, strict=True)]

    def _write(self, target: Slot, source: Slot) -> None:
        """A change in place makes a new value, of which every tensor in that memory becomes a view."""
        result, sharing = self.merged.result(target), self.merged.sharing(target)
        written = replace(broadcast(cast(self[source], result.dtype), result.shape), dtype=result.dtype)
        base, part = (self.merged.layout(slot, SELF) for slot in (sharing[0], target))
        ops = [mapping("copy", part, written)]
        whole = product(part.shape) == product(base.shape)
        if not whole:
            ops.insert(0, mapping("copy", base, self[sharing[0]]))
        value = computed(base.offset + product(base.shape), *ops)
        for slot in sharing:
            if slot in self._views or slot == sharing[0]:
                self._views[slot] = self.merged.layout(slot, value)
        self._views[target] = written

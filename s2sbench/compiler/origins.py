"""What a value is known to equal, so that a product with it can be split, or looked up in a table."""

from dataclasses import dataclass

from s2sbench.compiler.graph import View
from s2sbench.compiler.sizes import Size, divided
from s2sbench.compiler.views import narrow


@dataclass(frozen=True)
class Lookup:
    """table[ids], for a constant table [entries, width]."""

    table: View
    ids: View


@dataclass(frozen=True)
class Joined:
    """Parts [rows, width], side by side."""

    parts: tuple[View, ...]


@dataclass(frozen=True)
class Product:
    """`whole` is a × b, element by element."""

    whole: View
    a: View
    b: View


@dataclass(frozen=True)
class _Window:
    """What a view takes of a value that is [rows, width]: some rows, and the columns [start, stop)."""

    rows: View
    start: int
    stop: int

    def on(self, other: View) -> View:
        """The same rows of something that is [rows, …]."""
        step = other.strides[0]
        strides = [stride * step for stride in self.rows.strides]
        shape = (*self.rows.shape, *other.shape[1:])
        return other.moved(shape, (*strides, *other.strides[1:]), self.rows.offset * step, self.rows.limits)


def _window(x: View, width: Size) -> _Window | None:
    if not (x.rank and isinstance(width, int) and isinstance(count := x.shape[-1], int) and width > 0):
        return None
    first, start = divided(x.offset, width)
    steps = [divided(stride, width) for stride in x.strides[:-1]]
    if not isinstance(start, int) or start + count > width or any(rest for _, rest in steps):
        return None
    rows = View(x.value, first, x.shape[:-1], tuple(step for step, _ in steps), x.limits)
    return _Window(rows, start, start + count) if count == 1 or x.strides[-1] == 1 else None


def as_lookup(x: View) -> Lookup | None:
    origin = x.value.origin
    if not isinstance(origin, Lookup) or not (window := _window(x, origin.table.shape[1])):
        return None
    return Lookup(narrow(origin.table, 1, window.start, window.stop - window.start), window.on(origin.ids))


def parts_of(x: View) -> list[View]:
    """Views that make up x, side by side along its last axis."""
    origin = x.value.origin
    if not isinstance(origin, Joined):
        return [x]
    widths = [part.shape[1] for part in origin.parts]
    if not (window := _window(x, sum(widths, 0))):
        return [x]
    found, first = [], 0
    for part, width in zip(origin.parts, widths, strict=True):
        if not isinstance(width, int):
            return [x]
        start, stop = max(window.start - first, 0), min(window.stop - first, width)
        if start < stop:
            found += parts_of(window.on(narrow(part, 1, start, stop - start)))
        first += width
    return found

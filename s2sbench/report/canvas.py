"""What all plots share: their style, each row's look, and a legend that lies below the axes."""

import io
import math
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from rich.cells import cell_len, chop_cells

from s2sbench.report.wording import visible

#: Okabe and Ito's colours, which colour-blind readers can tell apart, and three more.
COLOURS = ["#444444", "#0072b2", "#e69f00", "#009e73", "#d55e00", "#cc79a7", "#56b4e9"]
COLOURS += ["#5e2ca5", "#b5c400", "#8b1a2b"]
_MARKERS = "os^DvPX"
_DASHES = "-", "--", ":", "-."
_STYLE = {
    "text.parse_math": False,  # Users' text stays text…
    "svg.fonttype": "none",  # …in whatever script, with the viewer's fonts.
    "svg.hashsalt": "s2sbench",
    "font.sans-serif": ["DejaVu Sans"],
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.alpha": 0.25,
}
# In inches.
_LEFT, _RIGHT, _TOP, _BELOW, _BETWEEN = 0.75, 0.15, 0.15, 0.75, 0.25
_LEGEND_LINE, _LEGEND_CELL, _LEGEND_HANDLE = 0.19, 0.078, 0.55


def look(index: int) -> dict[str, Any]:
    """Of the row at this place in the table. No two of 70 rows share both colour and marker."""
    return {
        "color": COLOURS[index % len(COLOURS)],
        "marker": _MARKERS[index % len(_MARKERS)],
        "linestyle": _DASHES[index // len(COLOURS) % len(_DASHES)],
    }


def _legend_layout(names: Sequence[str], width: float) -> tuple[list[str], int, float]:
    """The labels, wrapped to fit; the number of columns; and the height."""
    room = int((width - _LEGEND_HANDLE - 2 * _RIGHT) / _LEGEND_CELL)
    wrapped = [chop_cells(visible(name), room) or [""] for name in names]
    widest = max(cell_len(line) for lines in wrapped for line in lines)
    columns = max(1, int(width / (widest * _LEGEND_CELL + _LEGEND_HANDLE)))
    lines = math.ceil(sum(map(len, wrapped)) / columns)
    return list(map("\n".join, wrapped)), columns, lines * _LEGEND_LINE + _TOP


@contextmanager
def canvas(
    out: io.BytesIO,
    legend: Sequence[tuple[str, dict[str, Any]]] = (),
    panels: int = 1,
    kind: str = "svg",
    size: tuple[float, float] = (6, 3.8),
) -> Iterator[Figure]:
    """A figure that is written to `out` on leaving. Its panels, each of this size, share their scale."""
    width, height = size[0] * panels, size[1]
    labels, columns, extra = _legend_layout([name for name, _ in legend], width) if legend else ([], 0, 0)
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        if kind == "svg":
            warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure = Figure(figsize=(width, height + extra))
        margins = {
            "left": _LEFT / width,
            "right": 1 - _RIGHT / width,
            "bottom": (_BELOW + extra) / (height + extra),
            "top": 1 - _TOP / (height + extra),
            "wspace": (_LEFT + _BETWEEN) / (size[0] - _LEFT - _RIGHT),
        }
        for axes in figure.subplots(1, panels, sharey=True, squeeze=False, gridspec_kw=margins).flat:
            axes.tick_params(labelleft=True)
        yield figure
        if legend:
            figure.legend(
                [Line2D([], [], markersize=5, **style) for _, style in legend],
                [" " + label for label in labels],  # The space keeps a name that starts with "_".
                loc="upper center",
                bbox_to_anchor=(0.5, extra / (height + extra)),
                ncols=columns,
                fontsize="small",
                frameon=False,
                columnspacing=1,
                handletextpad=0.3,
            )
        metadata = {"Date": None, "Creator": None} if kind == "svg" else None
        figure.savefig(out, format=kind, dpi=150, metadata=metadata)

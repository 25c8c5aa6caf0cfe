"""A paper's table in LaTeX. It needs only booktabs, and any text compiles under any engine."""

import re
import unicodedata
from itertools import groupby

from s2sbench.report.caption import GAIN, LOSS
from s2sbench.report.paper import Cell, PaperTable
from s2sbench.report.wording import visible

_GREEK = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi - pi rho varsigma sigma tau "
    "upsilon phi chi psi omega"
)
_LETTERS = "ss ae AE oe OE o O l L i"
_MATH = {chr(0x3B1 + i): name for i, name in enumerate(_GREEK.split()) if name != "-"}
_MATH |= {c.upper(): _MATH[c].title() for c in "γδθλξπσφψω"}
_MATH |= {"×": "times", "±": "pm", "≤": "leq", "≥": "geq", "→": "rightarrow", "†": "dagger", "·": "cdot"}
_SPELLING = {c: f"\\{c}" for c in "&%#_{}"} | {c: f"$\\{name}$" for c, name in _MATH.items()}
_SPELLING |= {c: f"{{{c}}}" for c in "[]*"}  # At the start of a row, they would belong to the `\\` before it.
_SPELLING |= {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "$": r"\$"}
_SPELLING |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", '"': r"\texttt{\char34}"}
_SPELLING |= {
    "\n": " ",
    "−": "$-$",
    "–": r"\textendash{}",
    "—": r"\textemdash{}",
    "…": r"\ldots{}",
    "\xa0": "~",
    "`": "{`}",
}
_SPELLING |= {"‘": "{`}", "’": "{'}", "“": "{``}", "”": "{''}"}
_SPELLING |= {c: f"\\{name}{{}}" for c, name in zip("ßæÆœŒøØłŁı", _LETTERS.split(), strict=True)}
_ACCENTS = dict(
    zip(
        "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0323\u0327",
        "`'^~=u.\"rHvdc",
        strict=True,
    )
)
#: With how many characters each suits a line of the standard classes.
_SIZES = ((66, ""), (76, r"\small"), (84, r"\footnotesize"))


def _character(character: str) -> str:
    """Empty if LaTeX's own fonts lack it."""
    if character in _SPELLING or character.isascii():
        return _SPELLING.get(character, character)
    base, *marks = list(unicodedata.normalize("NFD", character))
    if base.isascii() and base.isalpha() and len(marks) == 1 and marks[0] in _ACCENTS:
        return f"\\{_ACCENTS[marks[0]]}{{{base}}}"
    return ""


def _foreign(text: str) -> str:
    """pdfLaTeX would stop at a script that it has no font for, so it gets the code points."""
    codes = " ".join(f"U+{ord(character):04X}" for character in text)
    return rf"\ifdefined\Umathchar {text}\else({codes})\fi{{}}"


def escape(text: str) -> str:
    pieces = []
    for is_foreign, run in groupby(unicodedata.normalize("NFC", visible(text)), lambda c: not _character(c)):
        piece = "".join(run)
        pieces.append(_foreign(piece) if is_foreign else "".join(map(_character, piece)))
    return re.sub("-(?=-)", "-{}", "".join(pieces))  # Or two hyphens would make a dash.


def _cell(cell: Cell, column_has_marks: bool) -> str:
    figure = rf"\textbf{{{escape(cell.figure)}}}" if cell.best else escape(cell.figure)
    above, _, below = cell.interval.partition("−")
    spread = f"$^{{{above}}}_{{-{below}}}$" if below else rf"{{\scriptsize$\pm${above[1:]}}}" if above else ""
    # Where there is no mark, a gap as wide keeps the digits in line.
    mark = {GAIN: "$^{*}$", LOSS: r"$^{\dagger}$"}.get(cell.mark, r"\phantom{$^{*}$}" * column_has_marks)
    return figure + mark + (rf"\,{spread}" if spread else "")


def _fitted(table: PaperTable, tabular: list[str]) -> list[str]:
    """A wide table gets smaller type and narrower gaps. The widest shrink further, if graphicx is loaded."""
    width = max(map(len, table.labels)) + sum(
        2 + max(len(c.heading), *(len(cell.figure + cell.mark) + 4 * bool(cell.interval) for cell in c.cells))
        for c in table.columns
    )
    size = next((size for most, size in _SIZES if width <= most), None)
    if size is None:
        shrink = r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"
        size, tabular = (
            r"\scriptsize",
            [r"\providecommand{\resizebox}[3]{#3}", shrink, *tabular[:-1], tabular[-1] + "}"],
        )
    return [size, r"\setlength{\tabcolsep}{3pt}", *tabular] if size else tabular


def latex_table(table: PaperTable) -> str:
    """A `table` environment; without a caption, only its `tabular`."""
    columns = [list(map(escape, [table.corner, *table.labels]))]
    for column in table.columns:
        has_marks = any(cell.mark for cell in column.cells)
        columns.append([escape(column.heading), *(_cell(cell, has_marks) for cell in column.cells)])
    header, *rows = (" & ".join(row) + r" \\" for row in zip(*columns, strict=True))
    lines = [rf"\begin{{tabular}}{{l{'r' * len(table.columns)}}}", r"\toprule", header, r"\midrule"]
    lines += [*rows, r"\bottomrule", r"\end{tabular}"]
    if table.caption:
        # A signature is one long word, which may break at its bars.
        caption = escape(table.caption).replace(r"\textbar{}", r"\textbar\allowbreak{}")
        lines = [r"\begin{table}", r"\centering", *_fitted(table, lines), rf"\caption{{{caption}}}"]
        lines.append(r"\end{table}")
    return "\n".join([r"% Needs \usepackage{booktabs}", *lines]) + "\n"

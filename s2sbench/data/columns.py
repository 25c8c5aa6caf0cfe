"""Which columns of a table hold the source and the target."""

import re
from collections.abc import Sequence

from s2sbench.data import names as naming
from s2sbench.data.pairs import Heading, Table
from s2sbench.errors import UsageError

Choice = tuple[list[int], list[int]]  # The columns that make the source, and the target.

_TAGS = re.compile(r"[A-Z][^\s;]*(?:;[^\s;]+)+")


def _column(table: Table, i: int) -> list[str]:
    return [str(cells[i]).strip() for _, cells in table.rows]


def _width(table: Table) -> int:
    return len(table.rows[0][1])


def _is_label(table: Table, i: int) -> bool:
    """Whether the column repeats a few values, as a category or the name of a corpus does."""
    return 4 * len(set(_column(table, i))) <= len(table.rows)


def _question(table: Table) -> UsageError:
    """Suggests no columns of its own, but for the one layout that can be told by its looks."""
    cells = [str(cell).strip() for cell in table.rows[0][1]]
    shown = ", ".join(f"{i} '{text[:30]}'" for i, text in enumerate(table.names or cells, 1))
    advice = "Say so with --columns SOURCE,TARGET, by name or number; a + joins several columns into one."
    for tags, spec in ((2, "1+3,2"), (1, "1+2,3")):
        if len(cells) == 3 and _TAGS.fullmatch(cells[tags]):
            advice += f" From a lemma and its tags to the form is --columns {spec}."
    return UsageError(f"{table.place(table.first)}: which of {shown} are the source and the target? {advice}")


def _position(part: str, table: Table) -> int | None:
    return int(part) - 1 if part.isdecimal() and 1 <= int(part) <= _width(table) else None


def _given(columns: Sequence[str], table: Table) -> Choice:
    if len(columns) != 2:
        raise UsageError("--columns takes the source, a comma and the target; a + joins several columns.")
    names = table.names or []
    sides = [[spec] if naming.find(spec, names) is not None else spec.split("+") for spec in columns]
    # pandas names columns 0, 1, 2. Numbers that can all be positions are not taken for such names.
    by_position = all(_position(part.strip(), table) is not None for side in sides for part in side)

    def index(part: str) -> int:
        named = None if by_position else naming.find(part, names)
        if (found := _position(part.strip(), table) if named is None else named) is None:
            have = names or f"1 to {_width(table)}"
            raise UsageError(
                f"{table.place(table.first)}: --columns asks for '{part}', but the columns are {have}."
            )
        return found

    return list(map(index, sides[0])), list(map(index, sides[1]))


def _two_among_many(table: Table, names: list[str]) -> list[int]:
    """Only a source and a target, or two languages, with no rival and with real texts."""
    sides, roles = naming.sides(names), naming.roles(names)
    keys = {naming.key(names[i]) for i in sides}
    is_pair = sorted(str(roles[i]) for i in sides) in (["source", "target"], ["language", "language"])
    # Without a `target` beside it, a `source` often says where the row came from.
    may_be_provenance = "source" in keys and not keys & {"target", "tgt", "trg"}
    if not is_pair or may_be_provenance or any(_is_label(table, i) for i in sides):
        raise _question(table)
    return sides


def _is_aside(table: Table, i: int) -> bool:
    """`id` and `no` are languages too, so the cells must agree with the name."""
    return all(re.search(r"\d|^$", cell) for cell in _column(table, i))


def _by_name(table: Table, names: list[str]) -> Choice:
    roles = naming.roles(names)
    texts = [i for i, role in enumerate(roles) if not (role == "aside" and _is_aside(table, i))]
    first, second = texts if len(texts) == 2 else _two_among_many(table, names)
    if (roles[first], roles[second]) == ("target", "source"):
        return [second], [first]
    half_reversed = roles[first] != roles[second] and (roles[first] == "target" or roles[second] == "source")
    provenance = roles[second] != "target" and any(
        naming.key(names[i]) == "source" and _is_label(table, i) for i in (first, second)
    )
    if half_reversed or provenance:
        raise _question(table)
    return [first], [second]


def _counts_rows(numbers: list[str]) -> bool:
    return any(numbers == [str(first + i) for i in range(len(numbers))] for first in (0, 1))


def _by_content(table: Table) -> Choice:
    """Two texts, once empty columns are left out, and row numbers or an id before each text."""
    if _width(table) == 2:
        return [0], [1]
    columns = {i: list(filter(None, _column(table, i))) for i in range(_width(table))}
    filled = [i for i, cells in columns.items() if cells]
    if len(filled) == 2:
        return [filled[0]], [filled[1]]
    are_numbers = [all(map(str.isdecimal, columns[i])) for i in filled]
    if are_numbers == [True, False, True, False]:
        source, target = filled[1], filled[3]
    elif len(filled) == 3 and are_numbers[0] and _counts_rows(columns[filled[0]]):
        source, target = filled[1:]
    else:
        raise _question(table)
    if _is_label(table, source) or _is_label(table, target):
        raise _question(table)
    return [source], [target]


def _namesake(name: str, names: list[str]) -> int | None:
    exact = naming.find(name, names)
    return exact if exact is not None else naming.find(naming.key(name), list(map(naming.key, names)))


def _unlike(table: Table, earlier: Heading) -> UsageError:
    found = f"its columns are {table.names}" if table.names else "it has no header"
    return UsageError(
        f"{table.place(table.first)}: {found}, but the training pairs came from {describe(earlier)}. "
        "Give this file a header with those names."
    )


def _as_earlier(table: Table, names: list[str], columns: Sequence[str], earlier: Heading) -> Choice:
    wanted = earlier["source"] + earlier["target"]
    found = [i for name in wanted if (i := _namesake(name, names)) is not None]
    if len(found) == len(wanted):
        return found[: len(earlier["source"])], found[len(earlier["source"]) :]
    source, target = _given(columns, table) if columns else _by_name(table, names)
    roles = naming.roles(names)
    names_tell = (roles[source[0]], roles[target[0]]) == ("source", "target")
    if not (names_tell or (columns and not found)):
        raise _unlike(table, earlier)
    return source, target


def choose(table: Table, columns: Sequence[str], earlier: Heading | None) -> Choice:
    """`columns` is the user's --columns, and `earlier` the heading of a file that was read before."""
    if table.names and earlier:
        return _as_earlier(table, table.names, columns, earlier)
    if columns:
        return _given(columns, table)
    if table.names:
        return _by_name(table, table.names)
    if earlier and earlier["target_first"]:
        raise _unlike(table, earlier)
    return _by_content(table)


def heading(table: Table, choice: Choice) -> Heading | None:
    if not table.names:
        return None
    source, target = ([table.names[i] for i in side] for side in choice)
    return Heading(source=source, target=target, target_first=choice[1][0] < choice[0][0])


def describe(heading: Heading) -> str:
    return f"'{'+'.join(heading['source'])}' and '{'+'.join(heading['target'])}'"

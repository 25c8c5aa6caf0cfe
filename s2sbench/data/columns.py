"""Which columns or keys hold the source and the target."""

import re
from collections.abc import Sequence

from s2sbench.errors import UsageError

_SOURCE = {"source", "src", "input", "in", "question", "prompt", "original", "from", "query", "word"}
_TARGET = {"target", "tgt", "trg", "output", "out", "answer", "response", "completion", "translation"}
_TARGET |= {"reference", "to", "result", "pronunciation"}
_ASIDE = {"", "id", "index", "idx", "no", "#", "row", "unnamed", "attribution", "license", "licence"}
_ASIDE |= {"note", "notes", "comment", "comments"}
_LANGUAGES = re.compile(
    "english|french|german|spanish|italian|portuguese|dutch|russian|polish|turkish|arabic|hindi|korean"
    "|japanese|chinese|vietnamese|swedish|czech|greek|ukrainian"
    "|en|fr|de|es|it|pt|nl|ru|pl|tr|ar|hi|ko|ja|zh|vi|sv|cs|el|uk"
    "|eng|fra|fre|deu|ger|spa|ita|por|nld|rus|pol|tur|ara|hin|kor|jpn|zho|cmn|vie"
)
_FILLER = re.compile(r"\b(?:text|sentence|word|phrase|sequence|language|lang)s?\b|\(.*\)|[\d:.*]")


def _key(name: str) -> str:
    name = re.sub(r"[_/-]", " ", re.sub("(?<=[a-z])(?=[A-Z])", " ", name)).casefold().strip()
    return _FILLER.sub("", name).strip() or name


def names_a_side(name: str) -> bool:
    key = _key(name)
    return key in _SOURCE or key in _TARGET or bool(_LANGUAGES.fullmatch(key))


def given(columns: Sequence[str], names: Sequence[str], where: str) -> tuple[int, int]:
    """The user's --columns as indices."""
    if len(columns) != 2:
        raise UsageError("--columns takes two columns: the source, then the target.")
    folded = [name.strip().casefold() for name in names]
    found = []
    for column in columns:
        if column.casefold() in folded:
            found.append(folded.index(column.casefold()))
        elif column.isdecimal() and 1 <= int(column) <= len(names):
            found.append(int(column) - 1)
        else:
            have = f"{list(names)}" if any(names) else f"1 to {len(names)}"
            raise UsageError(f"{where}: --columns asks for '{column}', but the columns are {have}.")
    return found[0], found[1]


def by_name(names: Sequence[str], where: str) -> tuple[int, int]:
    sources = [i for i, name in enumerate(names) if _key(name) in _SOURCE]
    targets = [i for i, name in enumerate(names) if _key(name) in _TARGET]
    if len(sources) == len(targets) == 1:
        return sources[0], targets[0]
    sides = [i for i, name in enumerate(names) if names_a_side(name)]
    rest = sides if len(sides) == 2 else [i for i, name in enumerate(names) if _key(name) not in _ASIDE]
    if len(rest) != 2:
        raise UsageError(
            f"{where}: which of {list(names)} are the source and the target? Say so with --columns A,B."
        )
    swapped = rest[0] in targets or rest[1] in sources
    return (rest[1], rest[0]) if swapped else (rest[0], rest[1])

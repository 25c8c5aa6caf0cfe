"""What the name of a column says about it."""

import re
from typing import Literal

Role = Literal["source", "target", "language", "aside"]

_LANGUAGES = (
    "english en eng, french fr fra fre, german de deu ger, spanish es spa, italian it ita, dutch nl nld, "
    "portuguese pt por, russian ru rus, polish pl pol, turkish tr tur, arabic ar ara, hindi hi hin, "
    "korean ko kor, japanese ja jpn, chinese zh zho cmn, vietnamese vi vie, swedish sv, czech cs, greek el, "
    "ukrainian uk"
)
_LANGUAGE_OF = {name: names[0] for names in map(str.split, _LANGUAGES.split(",")) for name in names}
_NAMES: dict[Role, str] = {
    "source": "source src input inputs in question q prompt instruction original from word lemma text "
    "sentence article document",
    "target": "target targets tgt trg output outputs out answer a response completion translation reference "
    "to result pronunciation phonemes ipa form summary",
    "language": " ".join(_LANGUAGE_OF.values()),
    "aside": "id index idx no # row unnamed attribution license licence",
}
_ROLES = {name: role for role, names in _NAMES.items() for name in names.split()}
_FILLER = re.compile(r"\b(?:text|sentence|word|phrase|sequence)s?\b|\(.*\)|[\d:.*]")


def key(name: str) -> str:
    """The same for `en`, `English` and `english_text`."""
    name = re.sub(r"[_/-]", " ", re.sub("(?<=[a-z])(?=[A-Z])", " ", name)).casefold().strip()
    name = _FILLER.sub("", name).strip() or name
    return _LANGUAGE_OF.get(name, name)


def roles(names: list[str]) -> list[Role | None]:
    keys = list(map(key, names))
    # A query answers a question, and is answered by anything else.
    known: dict[str, Role] = _ROLES | {"query": "target" if "question" in keys else "source", "": "aside"}
    return [known.get(name) for name in keys]


def sides(names: list[str]) -> list[int]:
    """The columns whose names could be a source's or a target's."""
    return [i for i, role in enumerate(roles(names)) if role not in (None, "aside")]


def find(name: str, names: list[str]) -> int | None:
    """The one column of that name, in any case."""
    found = [i for i, other in enumerate(names) if other.strip().casefold() == name.strip().casefold()]
    return found[0] if len(found) == 1 else None

"""The table of rules."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from s2sbench.compiler.graph import View

#: Takes what torch made of the call (a `Result`, or a list of them), then the arguments of its schema.
Rule = Callable[..., View | Sequence[View]]
_Rule = TypeVar("_Rule", bound=Rule)

#: By an operation's name, or by that of one overload.
RULES: dict[str, Rule] = {}


def lowers(names: str) -> Callable[[_Rule], _Rule]:
    def register(rule: _Rule) -> _Rule:
        RULES.update(dict.fromkeys(names.split(), rule))
        return rule

    return register


def formula(names: str, function: Callable[..., View]) -> None:
    """A rule that needs only the first arguments: as many as `function` takes."""
    count = function.__code__.co_argcount

    def rule(_: Any, *arguments: Any) -> View:
        return function(*arguments[:count])

    lowers(names)(rule)

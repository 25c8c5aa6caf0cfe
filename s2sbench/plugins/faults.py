"""Says where in a plugin's own code something went wrong."""

import inspect
import sys
import sysconfig
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from s2sbench.errors import UsageError

_TOOLKIT = Path(__file__).parents[1]


def _is_installed(path: Path) -> bool:
    return bool({"site-packages", "dist-packages"} & set(path.parts))


def _is_plumbing(path: Path) -> bool:
    """What lies between the toolkit's call and a plugin: the toolkit, Python's own library, and torch."""
    torch = getattr(sys.modules.get("torch"), "__path__", [])
    standard = path.is_relative_to(sysconfig.get_path("stdlib")) and not _is_installed(path)
    return standard or path.name.startswith("<frozen") or any(map(path.is_relative_to, [_TOOLKIT, *torch]))


def failing_line(error: BaseException) -> str:
    """The last line that ran in the user's own files, or in the folder of the plugin that was called."""
    frames = [(Path(frame.filename), frame.lineno) for frame in traceback.extract_tb(error.__traceback__)]
    called = [(path, line) for path, line in frames if not _is_plumbing(path)]
    own = [
        (path, line) for path, line in called if path.parent == called[0][0].parent or not _is_installed(path)
    ]
    return "{}, line {}".format(*own[-1]) if own else ""


def defining_line(function: Any) -> str:
    code = getattr(inspect.unwrap(getattr(function, "func", function)), "__code__", None)
    return f"{code.co_filename}, line {code.co_firstlineno}" if code else ""


def located(error: BaseException) -> str:
    return f"{error!r} at {line}" if (line := failing_line(error)) else repr(error)


def definition(function: Any) -> str:
    """Where a function begins, for a fault that lies in what it returned."""
    return f" (at {line})" if (line := defining_line(function)) else ""


@contextmanager
def blamed(name: str) -> Iterator[None]:
    try:
        yield
    except UsageError:
        raise
    except Exception as error:
        raise UsageError(f"{name} fails: {located(error)}") from error

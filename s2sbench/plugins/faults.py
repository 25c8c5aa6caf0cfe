"""Says where in a plugin's own code something went wrong."""

import inspect
import sysconfig
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from s2sbench.errors import UsageError

_TOOLKIT = Path(__file__).parents[1]


def _is_plumbing(file: str) -> bool:
    path = Path(file)
    standard = path.is_relative_to(sysconfig.get_path("stdlib")) and "site-packages" not in path.parts
    return standard or file.startswith("<frozen") or path.is_relative_to(_TOOLKIT)


def located(error: BaseException) -> str:
    """The error, with the last line that ran in the folder of the code that the toolkit called."""
    frames = [f for f in traceback.extract_tb(error.__traceback__) if not _is_plumbing(f.filename)]
    own = [f for f in frames if Path(f.filename).parent == Path(frames[0].filename).parent]
    return repr(error) + (f" at {own[-1].filename}, line {own[-1].lineno}" if own else "")


def definition(function: Any) -> str:
    """Where a function begins, for a fault that lies in what it returned."""
    code = getattr(inspect.unwrap(getattr(function, "func", function)), "__code__", None)
    return f" (at {code.co_filename}, line {code.co_firstlineno})" if code else ""


@contextmanager
def blamed(name: str) -> Iterator[None]:
    try:
        yield
    except UsageError:
        raise
    except Exception as error:
        raise UsageError(f"{name} fails: {located(error)}") from error

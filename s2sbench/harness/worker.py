"""A process that runs the jobs it is sent, and ends with its parent."""

import os
import sys
import threading
import traceback
from collections.abc import Callable
from multiprocessing.connection import Connection

from s2sbench.errors import UsageError


def attempt(work: Callable[[], object]) -> str:
    """What went wrong, or the empty string."""
    try:
        work()
    except (UsageError, ArithmeticError, OSError) as error:
        return str(error)
    except Exception as error:
        if "out of memory" in str(error).lower() or isinstance(error, MemoryError):
            return "out of memory. Lower --batch-size or --hidden, or use another --device"
        return "".join(traceback.format_exception(error, limit=-3)).strip()
    return ""


def _leave_with_parent() -> None:
    while os.read(0, 1):
        pass
    os._exit(1)


def serve(connection: Connection) -> None:
    """Receives (job, directory, device). Sends (share, curve) as it goes, then the error or ''."""
    threading.Thread(target=_leave_with_parent, daemon=True).start()
    try:
        while True:
            job, directory, device = connection.recv()
            connection.send(attempt(lambda: job.run(directory, device, lambda *news: connection.send(news))))  # noqa: B023
    except (EOFError, ConnectionError):
        return


if __name__ == "__main__":
    serve(Connection(int(sys.argv[1])))

"""A process that runs the tasks it is sent, and ends with its parent."""

import ctypes
import gc
import os
import signal
import sys
import threading
from multiprocessing.connection import Connection

from s2sbench.errors import UsageError
from s2sbench.executors.base import attempt

_PR_SET_PDEATHSIG = 1


def _leave_when_stdin_closes() -> None:
    while os.read(0, 1):
        pass
    os._exit(1)


def _leave_with_parent() -> None:
    threading.Thread(target=_leave_when_stdin_closes, daemon=True).start()
    if sys.platform == "linux":  # A plugin stuck in C code would never let that thread run.
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def _refuse_to_debug(*_: object, **__: object) -> None:
    raise UsageError("breakpoint() has no terminal in a worker process. Give --executor inline to debug")


def serve(connection: Connection) -> None:
    """Receives (task, directory, device). Sends (share, status) as it goes, and then an Outcome."""
    _leave_with_parent()
    if os.environ.get("PYTHONBREAKPOINT") != "0":
        sys.breakpointhook = _refuse_to_debug
    try:
        while True:
            task, directory, device = connection.recv()
            connection.send(attempt(task, directory, device, lambda *news: connection.send(news)))
            gc.collect()  # A model lies in cycles, and the next task needs its memory.
    except (EOFError, ConnectionError):
        return


if __name__ == "__main__":
    serve(Connection(int(sys.argv[1])))

"""What a fresh process pays before its first output, and the most memory that it then uses."""

import json
import resource
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from s2sbench.decoding.loading import load
from s2sbench.machine import child_environment


def cold_start(load: dict[str, Any], texts: list[str]) -> dict[str, float]:
    """`load` holds the arguments of `s2sbench.load`."""
    request = json.dumps({"load": load, "texts": texts}, default=str)
    started = time.time()
    done = subprocess.run(
        [sys.executable, "-P", "-m", __name__],
        input=request,
        capture_output=True,
        text=True,
        env=child_environment(),
        check=True,
    )
    answered, peak = json.loads(done.stdout.splitlines()[-1])
    return {"cold_start_seconds": answered - started, "peak_memory_bytes": peak}


def peak_memory() -> int:
    """Of this process, in bytes. On Linux, getrusage would include the parent's."""
    if sys.platform == "linux":
        return 1024 * int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def _serve() -> None:
    request = json.load(sys.stdin)
    translator = load(**request["load"])
    translator.translate(request["texts"][:1])
    answered = time.time()
    translator.translate(request["texts"])
    print(json.dumps([answered, peak_memory()]))


if __name__ == "__main__":
    _serve()

"""What this machine offers."""

import math
import os
import platform
import re
import sys
from functools import cache
from pathlib import Path

from s2sbench import _core
from s2sbench.errors import UsageError, first_line

_CGROUP = Path("/sys/fs/cgroup")


def _cpu_quota() -> int | None:
    """A container's, in cores. joblib reads the same files, but importing it would slow every start."""
    for names in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        try:
            quota, period = map(int, " ".join((_CGROUP / name).read_text() for name in names).split())
        except (OSError, ValueError):  # The other version of cgroups, or a quota of "max".
            continue
        if quota > 0:
            return math.ceil(quota / period)
    return None


def cores() -> int:
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(usable, _cpu_quota() or usable, _core.MAX_THREADS)


def ranks() -> int:
    """How many processes torchrun has started."""
    return int(os.environ["WORLD_SIZE"]) if "TORCHELASTIC_RUN_ID" in os.environ else 1


def instruction_set() -> str:
    """The fastest that this CPU runs, unless $S2SBENCH_ISA names another."""
    supported = _core.instruction_sets()
    name = os.environ.get("S2SBENCH_ISA") or supported[0]
    if name not in supported:
        raise UsageError(f"S2SBENCH_ISA is '{name}', but this CPU runs only {', '.join(supported)}.")
    return name


def _cpuinfo(field: str) -> str:
    path = Path("/proc/cpuinfo")
    match = re.search(rf"^{field}\s*:\s*(.*)$", path.read_text() if path.exists() else "", re.MULTILINE)
    return match[1] if match else ""


def cpu_name() -> str:
    return _cpuinfo("model name") or platform.machine()


def cpu_has_bf16() -> bool:
    return bool({"avx512_bf16", "amx_bf16"} & set(_cpuinfo("flags").split()))


def child_environment() -> dict[str, str]:
    """For a Python process that is to import what this one can."""
    return os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}


@cache
def _card_failure(index: int) -> str:
    """Why torch cannot compute on a GPU that it sees, such as one too old for its kernels."""
    import torch

    try:
        with torch.random.fork_rng(devices=[]):
            layers = torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.LSTM(2, 2))
        outputs, _ = layers.to(f"cuda:{index}")(torch.ones(1, 2, device=f"cuda:{index}"))
        outputs.sum().item()
    except Exception as error:  # The driver, cuBLAS and cuDNN each raise their own kinds.
        return f"torch {torch.__version__} cannot compute on GPU {index} ({first_line(error)})"
    return ""


@cache
def _say_once(note: str) -> None:
    print(f"note: {note}", file=sys.stderr)


def resolve_device(device: str) -> str:
    """`cpu`, `cuda` or `cuda:N`, checked to work."""
    if device == "cpu":
        return device
    if not (match := re.fullmatch(r"auto|cuda(?::(\d+))?", device)):
        raise UsageError(f"unknown device '{device}'. Use auto, cpu, cuda or cuda:N.")
    import torch

    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    if device == "auto" and not count:
        return "cpu"
    if int(match[1] or 0) >= count:
        raise UsageError(
            f"device '{device}' is absent: torch {torch.__version__} sees {count} GPUs. "
            "Use --device cpu, or install a CUDA build of torch on a machine that has one."
        )
    # Trying a card takes some of its memory, so each of torchrun's ranks tries its own.
    failure = _card_failure(int(match[1] or os.environ.get("LOCAL_RANK", 0)) % count)
    if not failure:
        return "cuda" if device == "auto" else device
    if device != "auto":
        raise UsageError(f"{failure}. Use --device cpu, or install a build of torch that suits the card.")
    _say_once(f"using the CPU, since {failure}.")
    return "cpu"

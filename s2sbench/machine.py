"""What this machine offers."""

import os
import platform
import re
import sys
from pathlib import Path

from s2sbench import _core
from s2sbench.errors import UsageError


def cores() -> int:
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(usable, _core.MAX_THREADS)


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


def resolve_device(device: str) -> str:
    """`cpu`, `cuda` or `cuda:N`, checked to exist."""
    if device == "cpu":
        return device
    if not (match := re.fullmatch(r"auto|cuda(?::(\d+))?", device)):
        raise UsageError(f"unknown device '{device}'. Use auto, cpu, cuda or cuda:N.")
    import torch

    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    if device == "auto":
        return "cuda" if count else "cpu"
    if int(match[1] or 0) >= count:
        raise UsageError(
            f"device '{device}' is absent: torch {torch.__version__} sees {count} GPUs. "
            "Use --device cpu, or install a CUDA build of torch on a machine that has one."
        )
    return device

"""What torch's oneDNN can do on this CPU, and a way around it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

AVAILABLE = torch.backends.mkldnn.is_available() and "AVX" in torch.backends.cpu.get_cpu_capability()
HAS_BF16 = AVAILABLE and torch.ops.mkldnn._is_mkldnn_bf16_supported()


@contextmanager
def avoided(condition: bool = True) -> Iterator[None]:
    """While `condition` holds, torch uses its own kernels instead."""
    backend: Any = torch.backends.mkldnn
    before = backend.enabled
    backend.enabled = before and not condition
    try:
        yield
    finally:
        backend.enabled = before

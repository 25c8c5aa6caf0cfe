"""For each of torch's operations that the engine can run, how it does."""

from s2sbench.compiler.lowering import arithmetic, layers, reductions, shapes
from s2sbench.compiler.lowering.rules import RULES

__all__ = ["RULES", "arithmetic", "layers", "reductions", "shapes"]

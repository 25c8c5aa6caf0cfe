"""Does a change to a sequence-to-sequence model help, and what does it cost?"""

from importlib import import_module
from pkgutil import extend_path
from typing import TYPE_CHECKING, Any

__version__ = "0.3.2"
# In a checkout this folder hides the installed package, which has the compiled `_core`.
__path__ = extend_path(__path__, __name__)

if TYPE_CHECKING:
    from s2sbench._core import Hypothesis
    from s2sbench.decoding.loading import load
    from s2sbench.decoding.translator import Translator
    from s2sbench.errors import UsageError
    from s2sbench.experiment.comparison import compare
    from s2sbench.experiment.evaluate import evaluate
    from s2sbench.experiment.run import run
    from s2sbench.models.attention import AdditiveAttention, Attention, BilinearAttention
    from s2sbench.models.attentional import Attentional
    from s2sbench.models.bahdanau import Bahdanau
    from s2sbench.models.bidirectional import Bidirectional
    from s2sbench.models.both_ways import BothWays
    from s2sbench.models.cells import Cells
    from s2sbench.models.dropout import Dropout
    from s2sbench.models.encoder import RecurrentEncoder
    from s2sbench.models.luong import Luong
    from s2sbench.models.monotonic import Monotonic
    from s2sbench.models.pointer import Pointer
    from s2sbench.models.positions import PositionalEmbedding, sinusoids
    from s2sbench.models.recurrent import Recurrent
    from s2sbench.models.standard import Peeky, PeekyOutput, Standard
    from s2sbench.models.sublayers import FeedForward, MultiHeadAttention
    from s2sbench.models.transformer import SelfAttention, TransformerDecoder
    from s2sbench.plugins.contract import Decoder, Encoded, Encoder, Sizes
    from s2sbench.plugins.metric import Mean, Metric
    from s2sbench.plugins.presets import Preset
    from s2sbench.plugins.task import Suite, Task
    from s2sbench.report.notebook import Results

# Imported on first use, since most of them bring torch with them.
_HOMES = {
    "AdditiveAttention": "models.attention",
    "Attention": "models.attention",
    "Attentional": "models.attentional",
    "Bahdanau": "models.bahdanau",
    "Bidirectional": "models.bidirectional",
    "BilinearAttention": "models.attention",
    "BothWays": "models.both_ways",
    "Cells": "models.cells",
    "Decoder": "plugins.contract",
    "Dropout": "models.dropout",
    "Encoded": "plugins.contract",
    "Encoder": "plugins.contract",
    "FeedForward": "models.sublayers",
    "Hypothesis": "_core",
    "Luong": "models.luong",
    "Mean": "plugins.metric",
    "Metric": "plugins.metric",
    "Monotonic": "models.monotonic",
    "MultiHeadAttention": "models.sublayers",
    "Peeky": "models.standard",
    "PeekyOutput": "models.standard",
    "Pointer": "models.pointer",
    "PositionalEmbedding": "models.positions",
    "Preset": "plugins.presets",
    "Recurrent": "models.recurrent",
    "RecurrentEncoder": "models.encoder",
    "Results": "report.notebook",
    "SelfAttention": "models.transformer",
    "Sizes": "plugins.contract",
    "Standard": "models.standard",
    "Suite": "plugins.task",
    "Task": "plugins.task",
    "TransformerDecoder": "models.transformer",
    "Translator": "decoding.translator",
    "UsageError": "errors",
    "compare": "experiment.comparison",
    "evaluate": "experiment.evaluate",
    "load": "decoding.loading",
    "run": "experiment.run",
    "sinusoids": "models.positions",
}
__all__ = [
    "AdditiveAttention",
    "Attention",
    "Attentional",
    "Bahdanau",
    "Bidirectional",
    "BilinearAttention",
    "BothWays",
    "Cells",
    "Decoder",
    "Dropout",
    "Encoded",
    "Encoder",
    "FeedForward",
    "Hypothesis",
    "Luong",
    "Mean",
    "Metric",
    "Monotonic",
    "MultiHeadAttention",
    "Peeky",
    "PeekyOutput",
    "Pointer",
    "PositionalEmbedding",
    "Preset",
    "Recurrent",
    "RecurrentEncoder",
    "Results",
    "SelfAttention",
    "Sizes",
    "Standard",
    "Suite",
    "Task",
    "TransformerDecoder",
    "Translator",
    "UsageError",
    "compare",
    "evaluate",
    "load",
    "run",
    "sinusoids",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 's2sbench' has no attribute {name!r}")
    return getattr(import_module(f"s2sbench.{_HOMES[name]}"), name)

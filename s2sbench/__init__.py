"""Does a change to a sequence-to-sequence model help, and what does it cost?"""

from importlib import import_module
from pkgutil import extend_path
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"
# In a checkout this folder hides the installed package, which has the compiled `_core`.
__path__ = extend_path(__path__, __name__)

if TYPE_CHECKING:
    from s2sbench._core import Hypothesis
    from s2sbench.decoding.loading import load
    from s2sbench.decoding.translator import Translator
    from s2sbench.errors import UsageError
    from s2sbench.experiment.evaluate import evaluate
    from s2sbench.experiment.run import run
    from s2sbench.models.encoder import RecurrentEncoder
    from s2sbench.models.recurrent import Recurrent
    from s2sbench.models.standard import Peeky, PeekyOutput, Standard
    from s2sbench.plugins.contract import Decoder, Encoded, Encoder, Sizes
    from s2sbench.store.results import Results

# Imported on first use, since most of them bring torch with them.
_HOMES = {
    "Decoder": "plugins.contract",
    "Encoded": "plugins.contract",
    "Encoder": "plugins.contract",
    "Hypothesis": "_core",
    "Peeky": "models.standard",
    "PeekyOutput": "models.standard",
    "Recurrent": "models.recurrent",
    "RecurrentEncoder": "models.encoder",
    "Results": "store.results",
    "Sizes": "plugins.contract",
    "Standard": "models.standard",
    "Translator": "decoding.translator",
    "UsageError": "errors",
    "evaluate": "experiment.evaluate",
    "load": "decoding.loading",
    "run": "experiment.run",
}
__all__ = [
    "Decoder",
    "Encoded",
    "Encoder",
    "Hypothesis",
    "Peeky",
    "PeekyOutput",
    "Recurrent",
    "RecurrentEncoder",
    "Results",
    "Sizes",
    "Standard",
    "Translator",
    "UsageError",
    "evaluate",
    "load",
    "run",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 's2sbench' has no attribute {name!r}")
    return getattr(import_module(f"s2sbench.{_HOMES[name]}"), name)

"""How large a model is, before any is built for real."""

from dataclasses import replace

import torch

from s2sbench import limits
from s2sbench.errors import UsageError
from s2sbench.models.seq2seq import build_model, count_parameters
from s2sbench.settings import ModelSettings
from s2sbench.store.models import ModelConfig

_WEIGHTS_PER_THREAD = 400_000  # Multiplied for each token. With fewer, separate jobs use cores better.


def _weights_per_token(model: ModelSettings, vocabulary: int) -> int:
    inputs = model.embed + (2 * model.layers - 1) * model.hidden
    return model.hidden * (4 * inputs + vocabulary)


def threads_for(model: ModelSettings, vocabulary: int, cores: int) -> int:
    return max(1, min(cores, _weights_per_token(model, vocabulary) // _WEIGHTS_PER_THREAD))


def check_size(config: ModelConfig) -> None:
    model, embedded = config.settings, len(config.source) + len(config.target)
    if 2 * _weights_per_token(model, len(config.target)) + model.embed * embedded > limits.PARAMETERS:
        raise UsageError(f"this model is over the limit of {limits.PARAMETERS:,} parameters.")


def parameters(config: ModelConfig) -> int:
    with torch.device("meta"):
        return count_parameters(build_model(config))


def sized_to(config: ModelConfig, wanted: int) -> ModelConfig:
    """With the hidden size whose parameter count is nearest to `wanted`, among those the plugin accepts."""

    def resized(hidden: int) -> ModelConfig:
        return replace(config, settings=replace(config.settings, hidden=hidden))

    hidden = last = config.settings.hidden
    counts = {hidden: parameters(config)}
    direction = -1 if counts[hidden] > wanted else 1
    while hidden + direction > 0 and direction * (wanted - counts[last]) > 0 and abs(hidden - last) <= 128:
        hidden += direction
        try:
            counts[hidden], last = parameters(resized(hidden)), hidden
        except (AssertionError, ValueError):  # Such as heads that do not divide it.
            continue
    return resized(min(counts, key=lambda size: abs(counts[size] - wanted)))

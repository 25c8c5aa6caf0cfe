"""An encoder and a plugin's decoder, joined."""

import torch
from torch import Tensor, nn

from s2sbench.errors import UsageError
from s2sbench.models.encoder import Encoder
from s2sbench.plugins.contract import Sizes
from s2sbench.store.models import ModelConfig, Weights


class Seq2Seq(nn.Module):
    def __init__(self, encoder: Encoder, decoder: nn.Module) -> None:
        super().__init__()
        self.encoder = encoder
        self.decoder = decoder

    @torch.jit.export
    def start(self, source: Tensor, lengths: Tensor) -> tuple[list[Tensor], list[Tensor]]:
        """The decoder's first state and its constants, for right-padded source ids [B, S]."""
        return self.decoder.start(self.encoder(source, lengths))  # type: ignore[operator]

    @torch.jit.export
    def context(self, state: list[Tensor], constants: list[Tensor]) -> Tensor:
        """[B, C], where C is 0 for a decoder without one."""
        context: Tensor | None = self.decoder.context(constants)  # type: ignore[operator]
        if context is not None:
            return context
        some = state + constants
        return torch.zeros(some[0].size(0), 0, device=some[0].device)

    def forward(
        self, tokens: Tensor, state: list[Tensor], constants: list[Tensor]
    ) -> tuple[Tensor, list[Tensor]]:
        """Log-probabilities [B, T, V] of what follows tokens [B, T], and the next state."""
        context = self.context(state, constants).unsqueeze(1).expand(-1, tokens.size(1), -1)
        features, state = self.decoder(tokens, state, constants)
        return self.decoder.fc(torch.cat([context, features], 2)).log_softmax(2), state  # type: ignore[operator]


def _draw_uniformly(model: nn.Module, bound: float) -> None:
    """Norms keep their start. They are known by gains that are all 1, so that a plugin's own count too."""
    for module in model.modules():
        own = list(module.parameters(recurse=False))
        is_norm = any(not parameter.is_meta and bool((parameter == 1).all()) for parameter in own)
        for parameter in own:
            if not is_norm or parameter.squeeze().dim() > 1:
                nn.init.uniform_(parameter, -bound, bound)


def build_model(config: ModelConfig) -> Seq2Seq:
    """With fresh weights, drawn from torch's global generator."""
    settings = config.settings
    sizes = Sizes(
        len(config.target), settings.embed, settings.hidden, settings.layers, settings.cell, settings.dropout
    )
    model = Seq2Seq(Encoder(len(config.source), sizes), config.variant.decoder.bound()(sizes))
    if settings.init_range is not None:
        _draw_uniformly(model, settings.init_range)
    return model


def weights_of(model: nn.Module) -> Weights:
    """Shares memory with a model on the CPU."""
    return {name: tensor.cpu().contiguous().numpy() for name, tensor in model.state_dict().items()}


def restore_model(config: ModelConfig, weights: Weights) -> Seq2Seq:
    with torch.random.fork_rng(devices=[]):
        model = build_model(config)
    try:
        model.load_state_dict({name: torch.from_numpy(array) for name, array in weights.items()})
    except RuntimeError as error:
        raise UsageError(f"the stored weights do not fit {config.variant.name}: {error}") from error
    return model.eval().requires_grad_(False)


def count_parameters(model: nn.Module) -> int:
    return sum(parameter.numel() for parameter in model.parameters())

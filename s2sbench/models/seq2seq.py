"""An encoder and a decoder, joined."""

import torch
from torch import Tensor, nn

from s2sbench.data.vocabulary import UNK
from s2sbench.errors import UsageError
from s2sbench.models.bridge import first_state, state_parts
from s2sbench.plugins.contract import Encoded, Sizes
from s2sbench.store.models import ModelConfig, Weights


class Seq2Seq(nn.Module):
    copy_ids: Tensor
    __constants__ = ("_copies",)  # So that TorchScript compiles the decoder's `attention` only if it copies.

    def __init__(self, encoder: nn.Module, decoder: nn.Module, config: ModelConfig) -> None:
        super().__init__()
        self.encoder = encoder
        self.decoder = decoder
        self.state_parts, self.layers = state_parts(config.settings.cell), config.settings.layers
        self.has_plugins, self.filler = not config.variant.reads_empty_sources, UNK
        self._copies = getattr(type(decoder), "copies", False)
        self.register_buffer("copy_ids", torch.tensor(config.copy_ids()), persistent=False)

    @torch.jit.export
    def encode(self, source: Tensor, lengths: Tensor) -> Encoded:
        """What the decoder is given, for right-padded source ids [B, S]. An empty source reads as one UNK."""
        if self.has_plugins:
            first = torch.arange(source.size(1), device=source.device) == 0
            source = source.masked_fill(first & (lengths == 0).unsqueeze(1), self.filler)
            lengths = lengths.clamp(min=1)
        encoded = self.encoder(source, lengths)
        outputs, mask = encoded.outputs, encoded.mask
        if self.has_plugins:
            outputs = outputs.masked_fill(~mask.unsqueeze(2), 0.0)
        state = first_state(Encoded(encoded.state, outputs, mask), self.state_parts, self.layers)
        return Encoded(state, outputs, mask, self.copy_ids[source])

    @torch.jit.export
    def start(self, source: Tensor, lengths: Tensor) -> tuple[list[Tensor], list[Tensor]]:
        """The decoder's first state and its constants, for right-padded source ids [B, S]."""
        return self.decoder.start(self.encode(source, lengths))  # type: ignore[operator]

    @torch.jit.export
    def context(self, state: list[Tensor], constants: list[Tensor]) -> Tensor:
        """[B, C], where C is 0 for a decoder without one."""
        context: Tensor | None = self.decoder.context(constants)  # type: ignore[operator]
        if context is not None:
            return context
        some = state + constants
        return torch.zeros(some[0].size(0), 0, device=some[0].device)

    @torch.jit.export
    def copies(self) -> bool:
        return self._copies

    @torch.jit.export
    def attention(self, source: Tensor, lengths: Tensor, tokens: Tensor) -> Tensor | None:
        """The weights [B, T, S] by which a decoder copies, after each of the tokens [B, T]."""
        weights: Tensor | None = None
        if self._copies:
            state, constants = self.start(source, lengths)
            weights = self.decoder.attention(tokens, state, constants)  # type: ignore[operator]
        return weights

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


def sizes_of(config: ModelConfig) -> Sizes:
    model = config.settings
    return Sizes(
        len(config.target),
        model.embed,
        model.hidden,
        model.layers,
        model.cell,
        model.dropout,
        len(config.source),
    )


def build_model(config: ModelConfig) -> Seq2Seq:
    """With fresh weights, drawn from torch's global generator."""
    sizes, variant = sizes_of(config), config.variant
    model = Seq2Seq(variant.encoder.bound()(sizes), variant.decoder.bound()(sizes), config)
    if config.settings.init_range is not None:
        _draw_uniformly(model, config.settings.init_range)
    return model


def weights_of(model: nn.Module) -> Weights:
    """Shares memory with a model on the CPU."""
    return {
        name: tensor.cpu().contiguous().numpy()
        for name, tensor in model.state_dict().items()
        if name.startswith(("encoder.", "decoder."))
    }


def restore_model(config: ModelConfig, weights: Weights) -> Seq2Seq:
    with torch.random.fork_rng(devices=[]):
        model = build_model(config)
    # An export also holds the buffers that are not persistent.
    rebuilt = dict(model.named_buffers(remove_duplicate=False)).keys() - model.state_dict().keys()
    try:
        model.load_state_dict({name: torch.from_numpy(weights[name]) for name in weights.keys() - rebuilt})
    except RuntimeError as error:
        raise UsageError(f"the stored weights do not fit {config.variant.name}: {error}") from error
    return model.eval().requires_grad_(False)


def count_parameters(model: nn.Module) -> int:
    return sum(parameter.numel() for parameter in model.parameters())

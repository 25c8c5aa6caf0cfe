"""What encoders, decoders and losses are given, and what they provide."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from torch import Tensor, nn

from s2sbench.plugins.unpacking import with_explicit_slice

#: From logits [N, V], labels [N] and training's progress, from 0 to 1, to the mean loss of these tokens.
Loss = Callable[[Tensor, Tensor, float], Tensor]


@dataclass(frozen=True)
class Sizes:
    vocabulary: int  # Of the target.
    embed: int
    hidden: int
    layers: int = 1
    cell: str = "lstm"
    dropout: float = 0.0
    source_vocabulary: int = 0


class _EncodedFields(NamedTuple):
    state: list[Tensor]
    outputs: Tensor
    mask: Tensor
    copy_ids: Tensor | None = None


class Encoded(_EncodedFields):
    """The encoder's result for B sentences of at most S tokens. It unpacks as `state, outputs, mask`.

    state: the final h, and c for an LSTM. An encoder may give any number of layers, or `[]`. A decoder
        always gets what the run's cell needs, each part [B, layers, hidden].
    outputs: [B, S, hidden], zero on padding.
    mask: [B, S], true on real tokens. Padding is on the right.
    copy_ids: [B, S], each source token's id in the target vocabulary: UNK (1) if that lacks it, and
        0 on padding. Encoders leave it out, and decoders always get it. For TorchScript's sake, assign it
        to a variable and assert that this is not None.
    """

    __slots__ = ()

    def __iter__(self) -> Iterator[Any]:
        return iter(self[:3])

    # A named tuple copies itself by iterating, which would lose copy_ids.
    def __getnewargs__(self) -> tuple[Any, ...]:
        return self[:]

    def _replace(self, **changes: Any) -> Self:
        fields: dict[str, Any] = dict(zip(self._fields, self[:], strict=True))
        return type(self)(**fields | changes)


class Encoder(nn.Module):
    """Subclasses take `Sizes`, then any options, and define `forward`."""

    def forward(self, ids: Tensor, lengths: Tensor) -> Encoded:
        """Reads right-padded ids [B, S] and their lengths [B], each at least 1."""
        raise NotImplementedError


class Decoder(nn.Module):
    """Subclasses take `Sizes`, then any options, and define `fc` and `forward`.

    Every tensor has rows first. The toolkit applies `fc`, an nn.Linear, to [context, features];
    with `fc = nn.Identity()` the features are log-probabilities.

    A decoder exposes its attention by a method `attention(tokens, state, constants)`, which returns the
    weights [B, T, S] that `forward` puts on the source, given the same arguments. This class has no such
    method, since it would hide a submodule of that name.

    A decoder that copies sets `copies = True`, defines `attention`, and adds its weights to the
    probabilities of `encoded.copy_ids`. So it writes UNK for a source token that the target vocabulary
    lacks. In the text, the toolkit puts in its place the most attended of the source's tokens of that kind.
    """

    copies = False

    def start(self, encoded: Encoded) -> tuple[list[Tensor], list[Tensor]]:
        """The first state, which follows each hypothesis, and the constants of each sentence."""
        constants: list[Tensor] = []
        return encoded.state, constants

    def forward(
        self, tokens: Tensor, state: list[Tensor], constants: list[Tensor]
    ) -> tuple[Tensor, list[Tensor]]:
        """Reads tokens [B, T] and returns features [B, T, F] and the next state. In search, T is 1.

        The state may grow from step to step, by concatenation along any axis but the rows.
        """
        raise NotImplementedError

    def context(self, constants: list[Tensor]) -> Tensor | None:
        """Features [B, C] that stay the same for a whole sentence, and so are projected only once."""
        return None

    def set_progress(self, progress: float) -> None:
        """Is told, before each training step, the share of the steps that is done: from 0 to 1.

        A stored model is never told, so let it matter only while `self.training`.
        """

    def __prepare_scriptable__(self) -> Self:
        return with_explicit_slice(self)

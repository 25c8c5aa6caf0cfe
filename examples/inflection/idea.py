from torch import Tensor, nn

from s2sbench import Bidirectional, Encoded, Encoder, Sizes


class Shortcut(Encoder):
    """Adds each letter's own embedding to its output, so that attention finds the letter as it is."""

    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.encoder = Bidirectional(sizes)
        self.shortcut = nn.Linear(sizes.embed, sizes.hidden)

    def forward(self, ids: Tensor, lengths: Tensor) -> Encoded:
        encoded = self.encoder(ids, lengths)
        letters = self.encoder.dropout(self.encoder.embedding(ids))
        return Encoded(encoded.state, encoded.outputs + self.shortcut(letters), encoded.mask)

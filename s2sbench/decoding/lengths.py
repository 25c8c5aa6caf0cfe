"""The default limit on an output's length: learnt from the training pairs, applied to each source."""

import math

import numpy as np

from s2sbench import _core
from s2sbench.data.batches import Sentences

SPARE_TOKENS = 5
_LENGTH_ROOM = 1.5  # Times the longest training target.
_RATIO_ROOM = 2.0  # Times a ratio that a few training pairs exceed.
_FREAK_JUMP = 3  # A target that needs this many times the limit of the next shorter one is a freak.


def length_limits(sources: Sentences, targets: Sentences) -> tuple[int, float]:
    """`max_len` and `max_len_ratio` for a model trained on these pairs."""
    # One pair in a hundred may be a freak. In a small data set three may, if they are a minority.
    suspects = max(len(targets) // 100, min(3, (len(targets) - 1) // 2))

    needed = (np.sort(targets.lengths)[-suspects - 1 :] * _LENGTH_ROOM).astype(int) + SPARE_TOKENS
    jumps = np.flatnonzero(needed[1:] > _FREAK_JUMP * needed[:-1])
    max_len = needed[jumps[0] if len(jumps) else -1]

    ratios = np.sort(targets.lengths / np.maximum(sources.lengths, 1))
    return min(int(max_len), _core.MAX_LENGTH), round(_RATIO_ROOM * float(ratios[-suspects - 1]), 3)


def length_limit(
    source_length: int, max_len: int, ratio: float, spare: int = SPARE_TOKENS, most: int = _core.MAX_LENGTH
) -> int:
    """For one source. Exports compile this, and TorchScript reads constants only as arguments."""
    if ratio == 0:
        return max_len
    return max(max_len, math.ceil(min(ratio * source_length, float(most - spare))) + spare)

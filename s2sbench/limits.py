"""Stated limits on input. The engine's own, on beam and length, are in `_core`."""

LINE_CHARACTERS = 100_000
TRAINING_TOKENS = 2_048  # In one sentence.
VOCABULARY = 1_000_000
UNPACKED_BYTES = 2 << 30
PARAMETERS = 4_000_000_000

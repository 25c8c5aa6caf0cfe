"""Text to ids: readers, tokenizers, vocabularies, splits and batches. Imports no torch."""

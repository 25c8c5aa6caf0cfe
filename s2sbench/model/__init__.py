"""The encoder, and the model that joins it to a decoder."""

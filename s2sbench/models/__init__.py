"""The built-in encoders and decoders, their blocks, and the model that joins them."""

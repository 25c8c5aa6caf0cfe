"""CUDA graphs, for training and for decoding."""

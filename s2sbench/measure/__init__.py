"""Accuracy, FLOPs, timing and statistics."""

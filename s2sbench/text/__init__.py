"""What can be told from text alone: its kind, and whether it is in subwords."""

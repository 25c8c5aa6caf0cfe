"""The plugin contracts, discovery, and the built-in transforms and metrics."""

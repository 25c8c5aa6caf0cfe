"""The plugin contracts, discovery, the built-in transforms and the conformance check."""

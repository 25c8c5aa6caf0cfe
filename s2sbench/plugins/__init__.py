"""The two plugin contracts, discovery, the built-ins and the conformance check."""

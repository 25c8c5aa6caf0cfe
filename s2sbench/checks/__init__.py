"""The conformance checks of each kind of plugin."""

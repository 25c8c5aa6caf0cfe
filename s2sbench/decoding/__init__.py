"""Ids to hypotheses. The native backend imports no torch."""

"""A run, phase by phase: plan → tune → train → score → time → verdicts."""

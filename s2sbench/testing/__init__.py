"""What the pytest fixtures hand out and measure."""

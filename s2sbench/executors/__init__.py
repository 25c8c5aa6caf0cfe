"""Where tasks run: in this process, in workers, on Ray, or under torchrun."""

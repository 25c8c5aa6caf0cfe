"""Terminal, HTML and table views. They read results and nothing else."""

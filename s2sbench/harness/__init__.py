"""Settings to a plan, a plan to jobs, jobs to results."""

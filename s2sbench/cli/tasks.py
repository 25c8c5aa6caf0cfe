def command() -> None:
    """List the named tasks."""
    from s2sbench.data.tasks import TASKS
    from s2sbench.report.terminal import make_console, table
    from s2sbench.store.results import METRICS

    rows = []
    for name, task in TASKS.items():
        model = "{layers} × {hidden}, {epochs} epochs".format(**task.defaults)
        rows.append(
            [name, f"{task.summary} ({task.credit})", f"{model}; {METRICS[task.defaults['metric']].label}"]
        )
    make_console().print(table(["task", "data", "defaults"], rows, 3))

def command() -> None:
    """List the named tasks, and the suites of them."""
    from s2sbench.data.tasks import SUITES, TASKS
    from s2sbench.report.terminal import make_console, plain, table
    from s2sbench.store.metrics import METRICS

    in_suites = {name for names in SUITES.values() for name in names}
    listed = {name: task for name, task in TASKS.items() if name not in in_suites}
    listed |= {suite: TASKS[names[0]] for suite, names in SUITES.items()}
    rows = []
    for name, task in listed.items():
        count = f"A suite of {len(SUITES[name])} tasks, each " if name in SUITES else ""
        model = "{layers} × {hidden}, {epochs} epochs".format(**task.defaults)
        metric = METRICS[task.defaults["metric"]].label
        rows.append([name, f"{count}{task.summary} ({task.credit})", f"{model}; {metric}"])
    console = make_console()
    console.print(table(["task", "data", "defaults"], rows, 3), "")
    for suite, names in SUITES.items():
        endings = ", ".join(name.removeprefix(f"{suite}-") for name in names)
        console.print(plain(f"One task of {suite} is {suite}-NAME, with NAME one of {endings}."))

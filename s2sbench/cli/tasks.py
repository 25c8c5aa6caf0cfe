def command() -> None:
    """List the named tasks, and the suites of them."""
    from s2sbench.data import named
    from s2sbench.errors import UsageError
    from s2sbench.measure.accuracy import parse_metric
    from s2sbench.plugins.registry import installed
    from s2sbench.report.terminal import make_console, plain, table
    from s2sbench.store.metrics import METRICS

    def described(members: list[str]) -> list[str]:
        task = named.find_task(members[0])
        defaults = named.task_defaults(task)
        count = f"A suite of {len(members)} tasks, each " * (len(members) > 1)
        model = "{layers} × {hidden}, {epochs:g} epochs"
        suited = [model.format(**defaults)] if {"layers", "hidden", "epochs"} <= defaults.keys() else []
        suited += [METRICS[parse_metric(defaults["metric"])].label] if "metric" in defaults else []
        return [count + task.summary + f" ({task.credit})" * bool(task.credit), "; ".join(suited)]

    rows: dict[str, list[str]] = {}
    suites: dict[str, list[str]] = {}
    for name in [entry.name for entry in installed() if entry.kind == "task"]:
        try:
            members = named.members(name)
            rows[name] = [name, *described(members)]
            suites |= {name: members} if len(members) > 1 else {}
        except UsageError as error:  # A broken package stops only itself.
            rows[name] = [name, str(error), ""]
    own = {member for suite, members in suites.items() for member in members if member.startswith(suite)}
    console = make_console()
    console.print(
        table(["task", "data", "defaults"], [rows[name] for name in rows if name not in own], 3), ""
    )
    for suite, members in suites.items():
        console.print(plain(f"The tasks of {suite} are {', '.join(members)}."))

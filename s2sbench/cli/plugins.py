from typing import Annotated

import typer

app = typer.Typer()


@app.callback(invoke_without_command=True)
def _list(context: typer.Context) -> None:
    """List the installed plugins, or check one."""
    if context.invoked_subcommand:
        return
    from s2sbench.plugins.registry import Entry, installed
    from s2sbench.report.terminal import make_console, table

    def remark(entry: Entry) -> str:
        if entry not in (claimants := entry.claimants()):
            return f" (as s2sbench:{entry.name})"
        return " (name clash)" * (len(claimants) > 1)

    names: dict[tuple[str, ...], list[str]] = {}  # A dictionary of plugins is one line.
    for entry in installed():
        names.setdefault((entry.kind, entry.package, entry.point.value), []).append(
            entry.name + remark(entry)
        )
    rows = [[", ".join(each), *shared] for shared, each in names.items()]
    make_console().print(table(["plugin", "kind", "package", "code"], rows, 4))


@app.command()
def check(name: Annotated[str, typer.Argument(help="A plugin's name, or FILE.py:name.")]) -> None:
    """Test a plugin against its contract. Exits with 1 if it breaks it."""
    from s2sbench.experiment.checks import check_named
    from s2sbench.report.terminal import make_console, plain

    console, failed = make_console(), False
    for finding in check_named(name):
        failure = ("FAIL", "red") if finding.required else ("note", "yellow")
        mark, style = failure if finding.problem else ("ok", "green")
        problem = f": {finding.problem}" if finding.problem else ""
        console.print(plain(f"{mark:<4}", style), plain(finding.check + problem), soft_wrap=True)
        failed |= mark == "FAIL"
    raise typer.Exit(int(failed))

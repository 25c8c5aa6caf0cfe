"""report.html: one page that needs no other file. Its plots are saved beside it too."""

import base64
from urllib.parse import quote

import jinja2

from s2sbench.report import wording
from s2sbench.report.cautions import cautions
from s2sbench.report.plots import draw_plots
from s2sbench.report.rows import beam_grid, main_grid
from s2sbench.store import files
from s2sbench.store.results import Results


def write_report(results: Results) -> None:
    plots = draw_plots(results) if results["variants"] else {}
    for name, (_, svg) in plots.items():
        files.write(results.folder / "plots" / f"{name}.svg", svg)
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("s2sbench.report", ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    page = environment.get_template("report.html.jinja").render(
        results=results,
        title=wording.title(results),
        method=wording.method(results) if results["variants"] else "",
        grids=[grid for grid in (main_grid(results), beam_grid(results)) if grid and grid.rows],
        runs=[
            (quote(results["runs"][name]), wording.title(run), main_grid(run))
            for name, run in results.runs().items()
        ],
        verdicts=[(wording.tone(c), wording.verdict(results, c)) for c in results["comparisons"]],
        cautions=cautions(results),
        plots=[(caption, base64.b64encode(svg).decode()) for caption, svg in plots.values()],
    )
    files.write(results.folder / "report.html", page)


def publish(results: Results) -> Results:
    """Writes results.json, and then the page."""
    results.write()
    write_report(results)
    return results

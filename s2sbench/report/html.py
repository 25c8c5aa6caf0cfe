"""report.html: one page that needs no other file. Its plots are saved beside it too."""

import base64
from typing import Any
from urllib.parse import quote

import jinja2

from s2sbench.report import wording
from s2sbench.report.cautions import cautions
from s2sbench.report.rows import beam_grid, footnote, main_grid
from s2sbench.store import files
from s2sbench.store.results import Results
from s2sbench.store.runs import directory_name


def render(template: str, results: Results, **more: Any) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("s2sbench.report", ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    return environment.get_template(template).render(
        results=results,
        title=wording.title(results),
        method=footnote(results) if results["variants"] else "",
        grids=[grid for grid in (main_grid(results), beam_grid(results)) if grid and grid.rows],
        runs=[
            (quote(results["runs"][name]), wording.title(run), main_grid(run))
            for name, run in results.runs().items()
        ],
        verdicts=[(wording.tone(c), wording.verdict(results, c)) for c in results["comparisons"]],
        cautions=cautions(results),
        **more,
    )


def write_report(results: Results) -> None:
    from s2sbench.report.plots import draw_plots  # Reading results should not wait for matplotlib.

    plots = draw_plots(results) if results["variants"] else {}
    for name, (_, svg) in plots.items():
        files.write(results.folder / "plots" / f"{directory_name(name)}.svg", svg)
    encoded = [(caption, base64.b64encode(svg).decode()) for caption, svg in plots.values()]
    files.write(results.folder / "report.html", render("report.html.jinja", results, plots=encoded))

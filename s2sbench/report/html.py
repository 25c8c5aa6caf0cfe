"""report.html: one page that needs no other file. Its plots are saved beside it too."""

import base64
import hashlib
from pathlib import Path
from typing import Any
from urllib.parse import quote

import jinja2

from s2sbench.report import wording
from s2sbench.report.cautions import cautions
from s2sbench.report.outputs import pack_outputs
from s2sbench.report.rows import beam_grid, footnote, main_grid
from s2sbench.store import files
from s2sbench.store.results import Results
from s2sbench.store.runs import directory_name

_SCRIPTS = "analysis.js", "elements.js", "view.js", "page.js"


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


def _encoded(content: bytes) -> str:
    return base64.b64encode(content).decode()


def write_report(results: Results) -> None:
    from s2sbench.report.plots import NAMES, draw_plots  # Reading results should not wait for matplotlib.

    plots = draw_plots(results)
    for name in {*NAMES, *plots}:
        path = results.folder / "plots" / f"{directory_name(name)}.svg"
        if name in plots:
            files.write(path, plots[name].svg)
        else:
            path.unlink(missing_ok=True)  # It would show earlier results.
    script = "\n".join(Path(__file__).with_name(name).read_text("utf-8") for name in _SCRIPTS)
    page = render(
        "report.html.jinja",
        results,
        plots=[(plot, _encoded(plot.svg)) for plot in plots.values()],
        outputs=pack_outputs(results) if results.variants and not results["runs"] else None,
        script=script,
        script_hash=_encoded(hashlib.sha256(script.encode()).digest()),  # The browser runs no other.
    )
    files.write(results.folder / "report.html", page)

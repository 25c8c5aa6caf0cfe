"""Results in a notebook: as a table to look at, and as a data frame."""

from typing import Any

from s2sbench.errors import UsageError
from s2sbench.report.html import render, write_report
from s2sbench.report.paper import Choices
from s2sbench.report.tables import figures, latex, markdown
from s2sbench.store import results as stored


class Results(stored.Results):
    """The dictionary that results.json holds; docs/files.md describes it."""

    def _repr_html_(self) -> str:
        return render("notebook.html.jinja", self)

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        """Or a notebook would store the whole dictionary beside the table."""
        printer.text(f"Results.read({str(self.folder)!r})")

    def to_latex(self, **choices: Any) -> str:
        """The table for a paper. It takes `columns`, `rows`, `labels`, `intervals` and `caption`."""
        return latex(self, Choices(**choices))

    def to_markdown(self, **choices: Any) -> str:
        """As `to_latex`."""
        return markdown(self, Choices(**choices))

    def to_pandas(self) -> Any:
        """Each variant's figures, as in `report --format csv`, and its verdict against the baseline."""
        try:
            import pandas
        except ImportError as error:
            raise UsageError(
                "a data frame needs pandas: install s2sbench with its [pandas] extra."
            ) from error
        verdicts = {
            name: {"difference": c["difference"]["mean"], "p": c["p"], "verdict": c["verdict"]}
            for name, c in self.against_baseline().items()
        }
        columns, rows = figures(self)
        rows = [row | verdicts.get(row["variant"], {}) for row in rows]
        return pandas.DataFrame(rows, columns=[*columns, "difference", "p", "verdict"]).set_index("variant")


def publish(results: stored.Results) -> Results:
    """Writes results.json, and then the page."""
    results.write()
    write_report(results)
    return Results(results, results.folder, results.metrics.values())

"""Results with outputs of a test's choosing, made from a stored run without training."""

import base64
import copy
import gzip
import json
import re
from pathlib import Path

from s2sbench import Results
from s2sbench.report.html import write_report
from s2sbench.store import files
from s2sbench.store.references import write_references

FIXTURES = Path(__file__).parent / "fixtures"


def results_with(folder, sources, references, outputs):
    """`outputs` has, by each row's name, a list of texts for each seed. The first row is the baseline."""
    values = copy.deepcopy(dict(Results.read(FIXTURES / "format-2")))
    model, rows = values["variants"][0], []
    for i, (name, seeds) in enumerate(outputs.items()):
        paths = [f"row-{i}/seed-{seed}/hypotheses.txt" for seed in range(len(seeds))]
        for path, lines in zip(paths, seeds, strict=True):
            files.write_lines(folder / path, lines)
        own = [model["seeds"][0] | {"hypotheses": path} for path in paths]
        rows.append(copy.deepcopy(model | {"name": name, "seeds": own}))
    write_references(folder, "test", sources, [[r] if isinstance(r, str) else r for r in references])
    values["data"]["tokenizers"] = ["words", "words"]
    changed = {"variants": rows, "baseline": rows[0]["name"], "comparisons": [], "samples": []}
    return Results(values | changed, folder)


def page_of(results):
    write_report(results)
    return results.folder / "report.html"


def unpack(packed):
    return json.loads(gzip.decompress(base64.b64decode(packed)))


def unpacked(page):
    (packed,) = re.findall(r'id="outputs">([^<]*)<', page.read_text("utf-8"))
    return unpack(packed)

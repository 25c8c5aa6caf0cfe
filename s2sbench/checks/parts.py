"""Any part of a model against its contract."""

from collections.abc import Iterator
from dataclasses import replace

from s2sbench.checks import loss, transform
from s2sbench.checks.decoder import DecoderProbe
from s2sbench.checks.encoder import EncoderProbe
from s2sbench.checks.finding import Finding
from s2sbench.errors import UsageError
from s2sbench.plugins.contract import Sizes
from s2sbench.plugins.plugin import Plugin
from s2sbench.plugins.variant import Variant

SIZES = Sizes(vocabulary=23, embed=16, hidden=32, layers=2, dropout=0.25, source_vocabulary=29)
_FEWEST_IDS, _MOST_IDS = 8, 500  # Enough to tell tokens apart, and few enough to be quick.


def check_plugin(plugin: Plugin, sizes: Sizes = SIZES, quick: bool = False) -> Iterator[Finding]:
    """`quick` leaves out scriptability, which only an export needs."""
    target, source = (
        min(max(n, _FEWEST_IDS), _MOST_IDS) for n in (sizes.vocabulary, sizes.source_vocabulary)
    )
    sizes = replace(sizes, vocabulary=target, source_vocabulary=source)
    match plugin.kind:
        case "transform":
            return transform.findings(plugin, quick)
        case "encoder":
            return EncoderProbe.findings(plugin, sizes, quick)
        case "decoder":
            return DecoderProbe.findings(plugin, sizes, quick)
        case "loss":
            return loss.findings(plugin, sizes.vocabulary)
    raise UsageError(f"{plugin} is no part of a model.")


def check_variant(variant: Variant, sizes: Sizes) -> Iterator[tuple[Plugin, Finding]]:
    """The quick check, before a run, of each part in which it differs from the baseline."""
    for plugin in variant.plugins:
        for finding in check_plugin(plugin, sizes, quick=True):
            yield plugin, finding

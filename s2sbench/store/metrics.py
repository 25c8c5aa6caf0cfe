"""How each metric is shown and compared."""

import math
from typing import Any, NamedTuple

from s2sbench.plugins.metric import Metric
from s2sbench.plugins.plugin import Plugin
from s2sbench.plugins.text_metrics import TEXT_METRICS


class Scale(NamedTuple):
    label: str
    factor: int = 1  # Shares are shown in per cent.
    sign: int = 1  # −1 if lower is better.
    top: float = 1  # The highest that it can be; none is below 0.
    by_token: bool = False  # It counts tokens, so it means something else under another tokenizer.

    @classmethod
    def of(cls, metric: Metric, name: str) -> "Scale":
        factor, sign = 100 if metric.percent else 1, 1 if metric.higher_is_better else -1
        return cls(str(metric.label or name), factor, sign, float(metric.top), bool(metric.by_token))

    @property
    def heading(self) -> str:
        return self.label + " %" * (self.factor == 100)

    @property
    def span(self) -> float:
        """From a perfect output to a useless one."""
        return self.top if math.isfinite(self.top) else 1

    @property
    def decimals(self) -> int:
        return 1 if self.span * self.factor >= 100 else 3


class PluginMetric(str):
    """The name of a metric that is not built in. It carries its scale and its plugin wherever it is passed.

    So two runs may each have their own metric of one name, and results can be shown without its code.
    """

    plugin: Plugin
    scale: Scale

    @classmethod
    def of(cls, plugin: Plugin, scale: Scale) -> "PluginMetric":
        name = cls(plugin)
        name.plugin, name.scale = plugin, scale
        return name

    def __deepcopy__(self, memo: object) -> "PluginMetric":
        return self

    def to_json(self) -> dict[str, Any]:
        top = self.scale.top if math.isfinite(self.scale.top) else None
        return {"plugin": self.plugin.to_json(), "scale": self.scale._asdict() | {"top": top}}

    @classmethod
    def from_json(cls, values: dict[str, Any]) -> "PluginMetric":
        scale = Scale(**values["scale"] | {"top": values["scale"]["top"] or math.inf})
        return cls.of(Plugin.from_json(values["plugin"]), scale)


def code_of(metric: str) -> str:
    """The hash of a plugin metric's code."""
    return metric.plugin.code_hash if isinstance(metric, PluginMetric) else ""


class _Scales(dict[str, Scale]):
    def __missing__(self, name: str) -> Scale:
        if isinstance(name, PluginMetric):
            return name.scale
        raise KeyError(name)


#: These two judge the model's probabilities, and not its outputs.
FORCED_METRICS = {
    "token_accuracy": Scale("token accuracy", 100, by_token=True),
    "perplexity": Scale("perplexity", sign=-1, top=math.inf, by_token=True),
}
PHONE_ERROR = "phone_error"  # Only pronunciations get it unasked.
_OF_TEXT = {name: Scale.of(metric(), name) for name, metric in TEXT_METRICS.items()}
_OF_TEXT[PHONE_ERROR] = _OF_TEXT["token_error"]._replace(label="phone error", by_token=False)
#: It holds the built-in ones, in the order of their columns, and answers for a `PluginMetric` too.
METRICS = _Scales({"exact_match": _OF_TEXT["exact_match"]} | FORCED_METRICS | _OF_TEXT)

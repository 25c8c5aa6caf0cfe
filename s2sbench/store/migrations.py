"""Results of earlier formats, as today's. Their other files read as they are."""

from typing import Any


def _variant_from_format_1(variant: dict[str, Any], results: dict[str, Any]) -> None:
    variant |= {
        "parts": [plugin["name"] for plugin in variant["plugins"]],
        "changes": {},
        "settings": {},
        "target_tokens": "",
        "tuning": {"trials": [], "chosen": {"learning_rate": results["settings"]["learning_rate"]}},
        "truncated": None,
        "kept": False,
    }
    if "ensemble" in variant:
        variant["ensemble"]["truncated"] = None
    suffix = "" if results["evaluation"]["split"] == "test" else ".valid"
    for seed in variant["seeds"]:
        outputs = seed["model"].replace("../", "")
        seed["hypotheses"] = f"{outputs}/hypotheses{suffix}.txt"
        seed["statistics"] = f"{outputs}/statistics{suffix}.safetensors"


def current_results(results: dict[str, Any]) -> dict[str, Any]:
    if results["format"] == 1:
        results |= {"format": 2, "toolkit": "", "cautions": [], "runs": {}, "plugin_metrics": {}}
        for variant in results["variants"]:
            _variant_from_format_1(variant, results)
        for comparison in results["comparisons"]:
            comparison |= {"limited_by": "", "learning": {"ratio": None, "p": None, "verdict": "unknown"}}
    for variant in results["variants"]:
        for entry in (variant, variant.get("ensemble")):
            if entry and entry["decoding"] and results["speed"]:  # All rows once shared a backend.
                entry["decoding"].setdefault("backend", results["speed"]["backend"])
    return results

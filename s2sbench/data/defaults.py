"""Model sizes and training budgets: each named task's, and those that suit a user's own pairs."""

from typing import Any

#: By task, or by family of tasks.
TASK_DEFAULTS: dict[str, dict[str, Any]] = {
    "addition": {"embed": 16, "hidden": 128, "layers": 1, "epochs": 4, "bucket": 1},
    "dates": {"embed": 16, "hidden": 128, "layers": 1, "epochs": 2, "bucket": 1},
    "tatoeba-fra": {"embed": 256, "hidden": 256, "layers": 1, "dropout": 0.2, "epochs": 8, "batch_size": 256},
    "multi30k": {"embed": 256, "hidden": 512, "layers": 2, "dropout": 0.3, "epochs": 8},
    "cmudict": {"embed": 64, "hidden": 384, "layers": 2, "dropout": 0.2, "epochs": 14, "batch_size": 512},
    "scan": {"embed": 200, "hidden": 200, "layers": 2, "dropout": 0.1, "epochs": 30, "bucket": 4},
    "g2p-low": {"embed": 64, "hidden": 128, "layers": 1, "dropout": 0.5, "epochs": 40, "batch_size": 32},
    "g2p-medium": {"embed": 64, "hidden": 192, "layers": 2, "dropout": 0.3, "epochs": 28},
}

_WITH_MUON = {"schedule": "linear", "label_smoothing": 0.1}
#: Muon fits small data so soon that it needs more holding back. Pronunciations do better unsmoothed.
_TASKS_WITH_MUON: dict[str, dict[str, Any]] = {
    "cmudict": {"label_smoothing": 0.0},
    "g2p-low": {"weight_decay": 0.5, "label_smoothing": 0.0},
    "g2p-medium": {"weight_decay": 0.3, "label_smoothing": 0.0},
}
#: Adam and SGD, at a constant rate, need more steps.
_WITHOUT_MUON: dict[str, dict[str, Any]] = {
    "addition": {"epochs": 10},
    "dates": {"epochs": 4},
    "tatoeba-fra": {"dropout": 0.0, "epochs": 14, "batch_size": 128},
    "multi30k": {"dropout": 0.5, "epochs": 15},
    "cmudict": {"embed": 128, "hidden": 512, "dropout": 0.3, "epochs": 10, "batch_size": 128},
    "g2p-low": {"dropout": 0.3, "epochs": 60, "batch_size": 16, "bucket": 1},
    "g2p-medium": {"hidden": 128, "layers": 1, "dropout": 0.2, "epochs": 16, "batch_size": 64},
}


def suggest_sizes(pairs: int, symbolic: bool) -> dict[str, Any]:
    """For this many training pairs. Symbolic targets, such as sums or phonemes, are not sentences."""
    sizes: dict[str, Any] = {"embed": 256, "hidden": 256, "dropout": 0.3}
    if symbolic:
        sizes = {"embed": 32, "hidden": 128, "dropout": 0.1, "bucket": 1}
    if pairs > 200_000:
        sizes |= {"hidden": 512, "layers": 2, "dropout": 0.1}
    sizes["weight_decay"] = 0.3 if pairs <= 50_000 else 0.1
    # Small data gets smaller batches and more epochs, towards some 3,500 steps.
    batch_size = min(128, max(8, pairs // 800 * 8))
    epochs = min(40, max(5, round(3500 * batch_size / pairs)))
    return sizes | {"epochs": epochs, "batch_size": batch_size}


def _of_family(families: dict[str, dict[str, Any]], task: str) -> dict[str, Any]:
    return next((found for family, found in families.items() if task.startswith(family)), {})


def suited_to(optimizer: str, task: str | None) -> dict[str, Any]:
    """What overrides the defaults of a task, or of a user's own pairs."""
    if not task:
        return _WITH_MUON if optimizer == "muon" else {"dropout": 0.0, "weight_decay": 0.0}
    if optimizer == "muon":
        return _WITH_MUON | {"weight_decay": 0.1} | _of_family(_TASKS_WITH_MUON, task)
    return _of_family(_WITHOUT_MUON, task)

"""Everything needed to continue training, in one safetensors file."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from safetensors.torch import save
from torch import Tensor

from s2sbench.store import files
from s2sbench.training.step import TrainingStep


@dataclass
class History:
    step: int = 0
    seconds: float = 0.0
    tokens: int = 0
    recent_loss: float = 0.0  # Since the last validation.
    recent_tokens: int = 0
    best: int | None = None  # The point of the curve whose weights are kept.
    curve: list[dict[str, float]] = field(default_factory=list)


def copy_weights(step: TrainingStep) -> dict[str, Tensor]:
    return {name: value.to("cpu", copy=True).contiguous() for name, value in step.model.state_dict().items()}


def _generators(device: torch.device) -> dict[str, torch.Generator]:
    found = {"cpu": torch.default_generator}
    return found | ({"cuda": torch.cuda.default_generators[device.index]} if device.type == "cuda" else {})


def write_checkpoint(
    path: Path, key: str, step: TrainingStep, history: History, best: dict[str, Tensor]
) -> None:
    groups = {"model": copy_weights(step), "best": best}
    groups["average"] = {str(i): value for i, value in enumerate(step.average.values)}
    groups["random"] = {name: generator.get_state() for name, generator in _generators(step.device).items()}
    for k, optimizer in enumerate(step.optimizers):
        groups |= {f"optimizer{k}.{i}": state for i, state in optimizer.state_dict()["state"].items()}
    tensors = {
        f"{group}/{name}": value.contiguous()
        for group, values in groups.items()
        for name, value in values.items()
    }
    files.write(path, save(tensors, {"key": key, "history": json.dumps(asdict(history))}))


def read_checkpoint(path: Path, key: str, step: TrainingStep) -> tuple[History, dict[str, Tensor]]:
    """Restores the step and the random state, if `path` is a checkpoint of the job `key`."""
    if not path.exists():
        return History(), {}
    groups: dict[str, dict[str, Any]] = {"best": {}}
    with safe_open(path, "pt") as file:
        if file.metadata()["key"] != key:
            return History(), {}
        history = History(**json.loads(file.metadata()["history"]))
        for full_name in file.keys():  # noqa: SIM118
            group, name = full_name.split("/", 1)
            groups.setdefault(group, {})[name] = file.get_tensor(full_name).clone()
    step.model.load_state_dict(groups["model"])
    for i, value in enumerate(step.average.values):
        value.copy_(groups["average"][str(i)])
    for k, optimizer in enumerate(step.optimizers):
        prefix = f"optimizer{k}."
        state = {
            int(group.removeprefix(prefix)): v for group, v in groups.items() if group.startswith(prefix)
        }
        optimizer.load_state_dict(optimizer.state_dict() | {"state": state})
    for name, generator in _generators(step.device).items():
        generator.set_state(groups["random"][name])
    return history, groups["best"]

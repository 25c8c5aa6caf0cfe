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
    epoch_loss: float = 0.0
    epoch_tokens: int = 0
    best_epoch: int = 0  # From 1.
    curve: list[dict[str, float]] = field(default_factory=list)


def snapshot(stepper: TrainingStep) -> dict[str, Tensor]:
    return {
        name: value.to("cpu", copy=True).contiguous() for name, value in stepper.model.state_dict().items()
    }


def _generators(device: torch.device) -> dict[str, torch.Generator]:
    found = {"cpu": torch.default_generator}
    return found | ({"cuda": torch.cuda.default_generators[device.index]} if device.type == "cuda" else {})


def write_checkpoint(
    path: Path, key: str, stepper: TrainingStep, history: History, best: dict[str, Tensor]
) -> None:
    groups = {"model": snapshot(stepper), "best": best}
    groups["average"] = {str(i): value.contiguous() for i, value in enumerate(stepper.average.values)}
    groups["random"] = {
        name: generator.get_state() for name, generator in _generators(stepper.device).items()
    }
    groups |= {f"optimizer{i}": state for i, state in stepper.optimizer.state_dict()["state"].items()}
    tensors = {f"{group}/{name}": value for group, values in groups.items() for name, value in values.items()}
    files.write(path, save(tensors, {"key": key, "history": json.dumps(asdict(history))}))


def read_checkpoint(path: Path, key: str, stepper: TrainingStep) -> tuple[History, dict[str, Tensor]]:
    """Restores the stepper and the random state, if `path` is a checkpoint of the job `key`."""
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
    stepper.model.load_state_dict(groups["model"])
    for i, value in enumerate(stepper.average.values):
        value.copy_(groups["average"][str(i)])
    state = {int(g.removeprefix("optimizer")): v for g, v in groups.items() if g.startswith("optimizer")}
    stepper.optimizer.load_state_dict(stepper.optimizer.state_dict() | {"state": state})
    for name, generator in _generators(stepper.device).items():
        generator.set_state(groups["random"][name])
    return history, groups["best"]

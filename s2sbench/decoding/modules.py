"""Chooses between the eager and the scripted form of each member, and between CPU and GPU."""

from collections.abc import Sequence
from typing import Any

from s2sbench import scripting
from s2sbench.decoding.device import DeviceBackend
from s2sbench.decoding.host import CpuBackend
from s2sbench.decoding.members import Member
from s2sbench.decoding.stepping import TorchBackend
from s2sbench.models.seq2seq import restore_model


def _module(member: Member, backend: str) -> Any:
    module = member.module
    if module is None or (backend == "eager" and scripting.is_scripted(module)):
        module = restore_model(member.config, member.weights)
    return scripting.script(module, member.config.variant.name) if backend == "torchscript" else module


def torch_backend(
    members: Sequence[Member], backend: str, device: str, precision: str, threads: int
) -> TorchBackend:
    if backend == "auto":
        backend = "torchscript" if any(scripting.is_scripted(m.module) for m in members) else "eager"
    modules, configs = [_module(member, backend) for member in members], [member.config for member in members]
    if device == "cpu":
        return CpuBackend(backend, modules, configs, precision, threads)
    return DeviceBackend(backend, modules, configs, device, threads)

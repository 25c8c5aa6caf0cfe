"""Gives a model its program, once the engine has been seen to compute with it what PyTorch does."""

import random
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from s2sbench import scripting
from s2sbench.compiler.graph import UnsupportedError
from s2sbench.compiler.model import compile_model
from s2sbench.data.batches import Sentences
from s2sbench.data.vocabulary import BOS, EOS
from s2sbench.decoding.backend import turn_for
from s2sbench.decoding.members import Member
from s2sbench.decoding.native import NativeBackend
from s2sbench.decoding.stepping import torch_threads
from s2sbench.errors import UsageError
from s2sbench.models.seq2seq import Seq2Seq, restore_model
from s2sbench.store.programs import Program

# The shortest lengths, where code often has special cases, are not among those that are traced.
_SOURCE_LENGTHS, _TARGET_LENGTH = (0, 1, 2, 3, 5, 8, 9, 11, 12), 8
_TOLERANCE = 1e-3  # Of a token's log-probability, and a thousandth of that for each unit of its size.


def _scores(model: Seq2Seq, sources: Sequence[list[int]], targets: Sequence[list[int]]) -> Tensor:
    """[sentence, token]"""
    tokens = torch.tensor([[BOS, *target, EOS] for target in targets])
    logp, _ = model(tokens[:, :-1], *model.start(*map(torch.from_numpy, Sentences(sources).padded())))
    return logp.gather(2, tokens[:, 1:, None])[:, :, 0]


def _nudged(member: Member) -> Seq2Seq:
    """With each weight off by about ten roundings."""
    rng = np.random.default_rng(0)
    weights = {
        name: array * rng.normal(1, 1e-6, array.shape).astype(array.dtype)
        if array.ndim and array.dtype.kind == "f"
        else array
        for name, array in member.weights.items()
    }
    return restore_model(member.config, weights)


@torch.no_grad()
def _compare(model: Seq2Seq, member: Member, program: Program) -> None:
    config, rng = member.config, random.Random(0)
    sources = [[rng.randrange(1, len(config.source)) for _ in range(n)] for n in _SOURCE_LENGTHS]
    targets = [[rng.randrange(EOS, len(config.target)) for _ in range(_TARGET_LENGTH)] for _ in sources]
    try:
        engine = NativeBackend([(config, member.weights, program)], "fp32", 1)
        found = torch.tensor(engine.score([sources], [[target] for target in targets], len(sources), "fp32"))
    except UsageError as error:
        raise UnsupportedError(f"fails on the engine ({error})") from error
    expected = _scores(model, sources, targets)
    wrong = ~torch.isclose(found[:, 0], expected, _TOLERANCE / 1000, _TOLERANCE)
    if wrong.any():  # A chaotic recurrence amplifies any rounding. From where it does, nothing can be told.
        drift = (_scores(_nudged(member), sources, targets) - expected).abs().cummax(1).values
        if (wrong & ~(drift > _TOLERANCE / 4)).any():
            raise UnsupportedError("gives other scores on the engine than in PyTorch")


def _python_model(member: Member) -> Seq2Seq:
    module, variant = member.module, member.config.variant
    if scripting.is_scripted(module) and not (variant.encoder.built_in and variant.decoder.built_in):
        raise UnsupportedError("was exported without a program")
    if module is None or scripting.is_scripted(module) or module.training or not module.copy_ids.is_cpu:
        return restore_model(member.with_code().config, member.weights)
    return module


def compile_member(member: Member) -> None:
    """Sets its `program`, or else its `refusal`."""
    try:
        # Its tensors are small, so more threads would mostly wait for each other.
        with torch_threads(1), turn_for(member.config.variant.plugins):
            model = _python_model(member)
            program = compile_model(model, member.config)
            _compare(model, member, program)
    except UnsupportedError as error:
        member.refusal = f"it {error}" + f", at {error.place}" * bool(error.place)
    else:
        member.program = program

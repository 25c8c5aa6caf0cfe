"""Gives a model its program, once the engine has been seen to compute with it what PyTorch does."""

import random
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import torch
from torch import Tensor

from s2sbench import scripting
from s2sbench.compiler.branches import CHECKED
from s2sbench.compiler.graph import UnsupportedError
from s2sbench.compiler.model import compile_model
from s2sbench.data.batches import Sentences
from s2sbench.data.vocabulary import BOS, EOS
from s2sbench.decoding.backend import Ids, turn_for
from s2sbench.decoding.members import Member
from s2sbench.decoding.native import NativeBackend
from s2sbench.decoding.stepping import torch_threads
from s2sbench.errors import UsageError
from s2sbench.models.seq2seq import Seq2Seq, restore_model
from s2sbench.store.models import ModelConfig
from s2sbench.store.programs import Program

# The lengths of sources, and that of their targets. The shortest, where code often has special cases, are not
# among those that are traced. The long ones are left out where the model itself cannot take them.
_SHORT, _LONG = ((*range(CHECKED[0] + 1), 5, 8, 9, 11, 12), CHECKED[1] + 1), ((16, 20, 32), 33)
_TOLERANCE = 1e-3  # Of a token's log-probability, and a thousandth of that for each unit of its size.
_NUDGES = 4  # One alone may happen to miss the direction that a chaotic recurrence amplifies.


def _scores(model: Seq2Seq, sources: Sequence[Ids], targets: Sequence[Ids]) -> Tensor:
    """[sentence, token]"""
    tokens = torch.tensor([[BOS, *target, EOS] for target in targets])
    logp, _ = model(tokens[:, :-1], *model.start(*map(torch.from_numpy, Sentences(sources).padded())))
    return logp.gather(2, tokens[:, 1:, None])[:, :, 0]


def _nudged(member: Member, seed: int) -> Seq2Seq:
    """With each weight off by about ten roundings."""
    rng = np.random.default_rng(seed)
    weights = {
        name: array * rng.normal(1, 1e-6, array.shape).astype(array.dtype)
        if array.ndim and array.dtype.kind == "f"
        else array
        for name, array in member.weights.items()
    }
    return restore_model(member.config, weights)


def _sentences(config: ModelConfig, lengths: Sequence[int], steps: int) -> tuple[list[Ids], list[Ids]]:
    rng = random.Random(0)
    sources: list[Ids] = [[rng.randrange(1, len(config.source)) for _ in range(n)] for n in lengths]
    return sources, [[rng.randrange(EOS, len(config.target)) for _ in range(steps)] for _ in sources]


def _compare(engine: NativeBackend, member: Member, expected: Tensor, *sentences: list[Ids]) -> None:
    sources, targets = sentences
    found = torch.tensor(engine.score([sources], [[target] for target in targets], len(sources), "fp32"))
    wrong = ~torch.isclose(found[:, 0], expected, _TOLERANCE / 1000, _TOLERANCE)
    if wrong.any():  # A chaotic recurrence amplifies any rounding. From where it does, nothing can be told.
        nudged = torch.stack([_scores(_nudged(member, seed), sources, targets) for seed in range(_NUDGES)])
        drift = (nudged - expected).abs().amax(0).cummax(1).values
        if (wrong & ~(drift > _TOLERANCE / 4)).any():
            raise UnsupportedError("gives other scores on the engine than in PyTorch")


@torch.no_grad()
def _check(model: Seq2Seq, member: Member, program: Program) -> None:
    short, long = _sentences(member.config, *_SHORT), _sentences(member.config, *_LONG)
    cases = [(_scores(model, *short), *short)]
    with suppress(Exception):
        cases.append((_scores(model, *long), *long))
    try:
        engine = NativeBackend([(member.config, member.weights, program)], "fp32", 1)
        for case in cases:
            _compare(engine, member, *case)
    except UsageError as error:
        raise UnsupportedError(f"fails on the engine ({error})") from error


def _python_model(member: Member) -> Seq2Seq:
    """A plugin gets a fresh copy, since it may keep what it computes: a cache, or a count of its calls."""
    module, variant = member.module, member.config.variant
    built_in = variant.encoder.built_in and variant.decoder.built_in
    if scripting.is_scripted(module) and not built_in:
        raise UnsupportedError("was exported without a program")
    is_eager = module is not None and not scripting.is_scripted(module)
    if built_in and is_eager and not module.training and module.copy_ids.is_cpu:
        return module
    return restore_model(member.with_code().config, member.weights)


def _checked_program(member: Member) -> Program:
    # Its tensors are small, so more threads would mostly wait for each other.
    with torch_threads(1), turn_for(member.config.variant.plugins), torch.random.fork_rng(devices=[]):
        model = _python_model(member)
        try:
            program = compile_model(model, member.config)
            _check(model, member, program)
        except UnsupportedError:
            raise
        except Exception as error:  # The model can still run in PyTorch.
            raise UnsupportedError(f"stops the compiler, with {type(error).__name__}: {error}") from error
    return program


def compile_member(member: Member) -> None:
    """Sets its `program`, or else its `refusal`."""
    try:
        member.program = _checked_program(member)
    except UnsupportedError as error:
        member.refusal = f"it {error}, at {error.place}" if error.place else f"it {error}"

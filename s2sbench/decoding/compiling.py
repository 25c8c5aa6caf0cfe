"""Gives a model its program, once the engine has been seen to compute with it what PyTorch does."""

import random
from itertools import chain

import numpy as np
import torch

from s2sbench import scripting
from s2sbench.compiler.graph import UnsupportedError
from s2sbench.compiler.model import compile_model
from s2sbench.data.batches import Sentences
from s2sbench.data.vocabulary import BOS, EOS
from s2sbench.decoding.backend import turn_for
from s2sbench.decoding.members import Member
from s2sbench.decoding.native import NativeBackend
from s2sbench.errors import UsageError
from s2sbench.models.seq2seq import Seq2Seq, restore_model
from s2sbench.store.programs import Program

# The shortest lengths, where code often has special cases, are not among those that are traced.
_SOURCE_LENGTHS, _TARGET_LENGTH = (0, 1, 2, 3, 5, 8, 9, 11, 12), 8
_TOLERANCE = 1e-3  # Of a token's log-probability, and a thousandth of that for each unit of its size.


@torch.inference_mode()
def _compare(model: Seq2Seq, member: Member, program: Program) -> None:
    config, rng = member.config, random.Random(0)
    sources = [[rng.randrange(1, len(config.source)) for _ in range(n)] for n in _SOURCE_LENGTHS]
    targets = [[rng.randrange(EOS, len(config.target)) for _ in range(_TARGET_LENGTH)] for _ in sources]
    tokens = torch.tensor([[BOS, *target, EOS] for target in targets])
    logp, _ = model(tokens[:, :-1], *model.start(*map(torch.from_numpy, Sentences(sources).padded())))
    expected = logp.gather(2, tokens[:, 1:, None]).flatten().numpy()
    try:
        engine = NativeBackend([(config, member.weights, program)], "fp32", 1)
        scores = engine.score([sources], [[target] for target in targets], len(sources), "fp32")
    except UsageError as error:
        raise UnsupportedError(f"fails on the engine ({error})") from error
    found = list(chain.from_iterable(own for [own] in scores))
    if not np.allclose(found, expected, _TOLERANCE / 1000, _TOLERANCE):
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
        with turn_for(member.config.variant.plugins):
            model = _python_model(member)
            program = compile_model(model, member.config)
            _compare(model, member, program)
    except UnsupportedError as error:
        member.refusal = f"it {error}" + f", at {error.place}" * bool(error.place)
    else:
        member.program = program

"""A race of s2sbench's decoding against peers, each at the fastest of its settings."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from s2sbench.measure.statistics import geometric_interval
from s2sbench.measure.timing import race, seconds_of


@dataclass(frozen=True)
class Workload:
    sources: list[list[int]]
    beam: int
    batch_size: int
    max_len: int

    def _in_calls(self, decode):
        """Batches of one are separate calls."""
        return decode(self.sources) if self.batch_size > 1 else [decode([ids])[0] for ids in self.sources]

    def ours(self, translator):
        found = self._in_calls(
            lambda ids: translator.search(ids, self.beam, 1, self.batch_size, self.max_len)
        )
        return [(best.ids, best.score) for (best,) in found]

    def theirs(self, peer):
        with peer.running():
            return self._in_calls(lambda ids: peer(ids, self.beam, self.batch_size, self.max_len))

    def fastest(self, settings):
        """The best of a peer's settings, by a few batches."""
        count = max(16, 2 * self.batch_size)
        sample = Workload(
            self.sources[:: max(1, len(self.sources) // count)], self.beam, self.batch_size, self.max_len
        )
        return min(settings, key=lambda peer: _least_seconds(partial(sample.theirs, peer)))


def _least_seconds(work):
    """Of four calls, as TorchScript compiles during the first ones, or of fewer where they are long."""
    seconds = []
    while len(seconds) < 4 and sum(seconds) < 2:
        seconds.append(seconds_of(work))
    return min(seconds)


def agreement(found, expected):
    """The share of outputs that are the same."""
    return np.mean([ids == wanted for (ids, _), (wanted, _) in zip(found, expected, strict=True)])


def hold(workload, translator, peers, expected, benchmark, say):
    """Races them, reports the ratio to the fastest peer, and returns each one's agreement with `expected`.

    `peers` gives each peer's settings by its name.
    """
    contenders = {"s2sbench": partial(workload.ours, translator)}
    contenders |= {name: partial(workload.theirs, workload.fastest(own)) for name, own in peers.items()}
    outputs = {}

    def keep(name):
        outputs[name] = contenders[name]()

    seconds = race({name: partial(keep, name) for name in contenders}, rounds=3)
    benchmark.pedantic(contenders["s2sbench"], rounds=3)
    fastest = min(peers, key=lambda name: np.median(seconds[name]))
    ratio = geometric_interval(np.divide(seconds[fastest], seconds["s2sbench"]))
    same = {name: agreement(found, expected) for name, found in outputs.items()}
    rates = {name: len(workload.sources) / np.median(times) for name, times in seconds.items()}
    benchmark.extra_info.update(ratio=ratio, agreement=same, sentences_per_second=rates)
    each = ", ".join(f"{name} {rates[name]:,.1f}/s ({same[name]:.1%} as fp32)" for name in contenders)
    running = f"{translator.backend} in {translator.precision}"
    say("{mean:.1f}× [{low:.1f}, {high:.1f}] ".format(**ratio) + f"{fastest}, on {running}; {each}")
    return same

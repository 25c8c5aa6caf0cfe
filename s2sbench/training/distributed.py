"""One model trained by several processes, each on its share of every batch."""

import torch
from torch import Tensor, distributed
from torch.nn.parallel import DistributedDataParallel

from s2sbench.data.batches import Indices, Sentences
from s2sbench.model.forcing import make_batch
from s2sbench.model.seq2seq import Seq2Seq
from s2sbench.plugins.decoders import Standard
from s2sbench.settings import TrainSettings
from s2sbench.training.step import Stepper


class DistributedStepper(Stepper):
    def __init__(
        self, model: Seq2Seq, sources: Sentences, targets: Sentences, settings: TrainSettings
    ) -> None:
        super().__init__(model, sources, targets, settings)
        # A plugin may own parameters that some of its options, or some batches, leave out.
        plugin = type(model.decoder).__module__ != Standard.__module__
        self.objective = DistributedDataParallel(self.objective, find_unused_parameters=plugin)
        self.rank, self.ranks = distributed.get_rank(), distributed.get_world_size()
        self.scale *= self.ranks  # The gradients are averaged, and their sum is wanted.

    def __call__(self, rows: Indices, rate: float) -> Tensor:
        # Each rank needs dropout masks of its own, yet a checkpoint holds one random state.
        seed = int(torch.randint(1 << 62, ()))
        share = rows[self.rank :: self.ranks]
        batch = make_batch(self.sources, self.targets, share if len(share) else rows[:1], self.device)
        if not len(share):
            batch = batch._replace(counted=torch.zeros(len(batch.labels), device=self.device))
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed + self.rank)
            loss = self.backward(batch)
        self.optimizer.param_groups[0]["lr"] = rate
        self.update()
        distributed.all_reduce(loss)
        return loss

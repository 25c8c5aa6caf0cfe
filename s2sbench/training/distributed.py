"""One model trained by several processes, each on its share of every batch."""

from typing import Any

import torch
from torch import Tensor, distributed

from s2sbench.data.batches import Indices
from s2sbench.training.gradients import Gradients


class DistributedGradients(Gradients):
    """Every rank ends with the sum of all ranks' gradients, so their models stay equal."""

    def __call__(self, rows: Indices) -> Tensor:
        share = rows[distributed.get_rank() :: distributed.get_world_size()]
        self.model.zero_grad()
        loss = super().__call__(share) if len(share) else torch.zeros((), device=self.device)
        # A plugin may own parameters that some of its options, or some batches, leave out.
        used = torch.tensor([p.grad is not None for p in self.parameters], device=self.device)
        totals = torch.cat([loss[None], used])
        distributed.all_reduce(totals)
        pending = []
        for parameter, users in zip(self.parameters, totals[1:].tolist(), strict=True):
            if users:
                parameter.grad = torch.zeros_like(parameter) if parameter.grad is None else parameter.grad
                pending.append(distributed.all_reduce(parameter.grad, async_op=True))
        for work in pending:
            work.wait()
        return totals[0]

    def recheck(self) -> None:
        """Gives each rank dropout masks of its own, from the one random state that a checkpoint holds."""
        seed = torch.randint(1 << 62, (1,))
        distributed.broadcast(seed, 0)
        torch.manual_seed(int(seed) + distributed.get_rank())


def from_first_rank(value: Any = None) -> Any:
    box = [value]
    distributed.broadcast_object_list(box, 0, device=torch.device("cpu"))
    return box[0]

"""Token accuracy and perplexity under teacher forcing."""

from collections.abc import Sequence

import numpy as np
import torch

from s2sbench.data.batches import Sentences, pieces
from s2sbench.data.vocabulary import UNK
from s2sbench.decoding.members import Member
from s2sbench.graphs.replay import quiet_cuda
from s2sbench.measure.accuracy import References, Statistics
from s2sbench.models import output
from s2sbench.models.forcing import forced_features, make_batch

_MOST_LOGITS = 1 << 22


@torch.no_grad()
@quiet_cuda()
def forced_statistics(members: Sequence[Member], references: References) -> Statistics:
    """Of the members' mean probabilities. EOS counts, padding does not, and UNK is never right."""
    owners = np.repeat(np.arange(len(references.sources)), [len(group) for group in references.targets])
    vocabulary = members[0].config.target
    targets = Sentences(vocabulary.encode(text) for group in references.targets for text in group)
    sources = [
        Sentences(m.transform(m.config.source.encode(references.sources[owner])) for owner in owners)
        for m in members
    ]
    device = next(members[0].module.parameters()).device
    sums = np.zeros((len(references.sources), 3))
    order = np.lexsort((sources[0].lengths, targets.lengths))
    size = int(np.clip(_MOST_LOGITS / len(vocabulary) / (targets.lengths.mean() + 1), 16, 256))
    batches = np.split(order, range(size, len(order), size))
    for rows in (piece for batch in batches for piece in pieces(batch, sources[0], targets)):
        each = []
        for member, ids in zip(members, sources, strict=True):
            batch = make_batch(ids, targets, rows, device)
            features, context, sentences = forced_features(member.module, batch)
            each.append(output.logits(member.module.decoder.fc, features, context, sentences))
        logp = output.mean_logp(each)
        given = logp.gather(1, batch.labels[:, None])[:, 0]
        right = (logp.argmax(1) == batch.labels) & (batch.labels != UNK)
        columns = torch.stack([right, -given.clamp(min=-1e4), torch.ones_like(given)], 1)
        np.add.at(sums, owners[rows][sentences.cpu().numpy()], columns.cpu().numpy())
    return {"token_accuracy": sums[:, [0, 2]], "perplexity": sums[:, [1, 2]]}

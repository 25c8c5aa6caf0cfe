"""A metric within groups of sentences, such as those of about one length."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from s2sbench.measure.accuracy import score
from s2sbench.measure.statistics import Estimate, metric_interval
from s2sbench.store.records import Bucket

_BUCKETS = 5


def _bucket(metric: str, values: NDArray[np.float64], statistics: Sequence[NDArray[np.float64]]) -> Bucket:
    bucket = Bucket(
        low=float(values.min()),
        high=float(values.max()),
        sentences=len(values),
        score=float(np.mean([score(metric, seed.sum(0)) for seed in statistics])),
    )
    if len(values) > 1:  # The jackknife leaves sentences out.
        bucket["interval"] = metric_interval([Estimate.of(metric, statistics)])
    return bucket


def buckets(metric: str, values: Sequence[float], statistics: Sequence[NDArray[np.float64]]) -> list[Bucket]:
    """Of about equal size, by a value for each sentence. `statistics` are the metric's, for each seed."""
    array = np.array(values, float)
    edges = np.quantile(array, np.linspace(0, 1, _BUCKETS + 1)[1:], method="lower")
    places = np.searchsorted(np.unique(edges), array)
    return [
        _bucket(metric, array[rows], [seed[rows] for seed in statistics])
        for rows in (places == place for place in np.unique(places))
    ]

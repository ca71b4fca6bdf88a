"""The group of processes that `msrun` starts, or this process alone."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

import numpy as np
from mindspore import Tensor, communication, ops


@dataclass(frozen=True)
class Group:
    """Every rank must make the same calls in the same order."""

    rank: int = 0
    size: int = 1

    @classmethod
    def join(cls) -> "Group":
        """Joins msrun's group if there is one. msrun's scheduler process ends in here."""
        if "MS_ROLE" not in os.environ:
            return cls()
        communication.init()
        return cls(communication.get_rank(), communication.get_group_size())

    @property
    def leads(self) -> bool:
        """Whether this is the rank that writes files."""
        return self.rank == 0

    def sum_tensors(self, tensors: Sequence[Tensor]) -> Sequence[Tensor]:
        """Sums float32 tensors over the ranks, in one message."""
        if self.size == 1:
            return tensors
        total = ops.AllReduce()(ops.cat([tensor.reshape(-1) for tensor in tensors]))
        ends = accumulate(tensor.size for tensor in tensors)
        return [total[end - t.size : end].reshape(t.shape) for t, end in zip(tensors, ends)]

    def sum(self, values: np.ndarray) -> np.ndarray:
        """Sums an array over the ranks, as float32."""
        values = values.astype(np.float32)
        if self.size == 1 or values.size == 0:
            return values
        return ops.AllReduce()(Tensor(values)).asnumpy().copy()

    def concatenate(self, rows: np.ndarray) -> np.ndarray:
        """All ranks' rows, as float32, in rank order. Their numbers may differ."""
        # The CPU's collectives take only equal shapes, so each rank fills its part of a sum.
        mine = np.arange(self.size) == self.rank
        counts = self.sum(np.outer(mine, divmod(len(rows), 1 << 16))).astype(int) @ (1 << 16, 1)
        whole = np.zeros((counts.sum(), *rows.shape[1:]), np.float32)
        start = counts[: self.rank].sum()
        whole[start : start + len(rows)] = rows
        return self.sum(whole)

    def agree(self, digest: bytes) -> bool:
        """Whether all ranks hold the same bytes."""
        digests = self.concatenate(np.frombuffer(digest, np.uint8)[None])
        return bool((digests == digests[0]).all())

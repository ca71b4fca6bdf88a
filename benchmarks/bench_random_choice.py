"""RandomChoiceWithMask. Every contender has its own generator, so samples agree only in kind."""

import numpy as np
from harness import framework, peers
from harness.cases import OVERHEAD, Case, Entry, arrays, call, compare


def sample_size(result, given):
    indices, valid = result
    chosen = indices[valid, 0]
    assert given.args[0][chosen].all() and len(set(chosen)) == len(chosen)
    return len(chosen)


def case(count, n, true, *targets):
    def make(rng):
        return call("random_choice", rng.permutation(n) < true, count, 7)

    name = f"RandomChoiceWithMask {count} of {true:,} in {n:,}"
    return Case(name, make, targets, digest=sample_size)


def unpadded(indices):
    return np.asarray(indices).reshape(-1, 1), slice(None)


def numpy(given):
    mask, count, seed = given.args
    rng = np.random.default_rng(seed)

    def run():
        found = np.flatnonzero(mask)
        return rng.choice(found, min(count, len(found)), replace=False)

    return Entry(run, unpadded)


def mindspore(ops, given):
    mask, count, seed = given.args
    return framework.Program(ops.RandomChoiceWithMask(count, seed), (mask,))


def torchvision(given):
    """The steps of its BalancedPositiveNegativeSampler."""
    torch, _ = peers.torch_and_vision()
    mask, count = torch.from_numpy(given.args[0]), given.args[1]

    def run():
        found = torch.where(mask)[0]
        return found[torch.randperm(len(found))[:count]]

    return Entry(run, unpadded)


test_random_choice = compare(
    [case(4, 8, 6, *OVERHEAD), case(128, 245_520, 60), case(256, 245_520, 200_000)],
    {
        "arrays": arrays,
        **framework.swapped(mindspore),
        "numpy": numpy,
        "scalar": peers.scalar,
        "torchvision": torchvision,
    },
)

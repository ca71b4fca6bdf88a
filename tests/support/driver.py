"""Sends the calls of `frcnn.kernels` to another build of the native code. See driver.cpp."""

import subprocess
from contextlib import contextmanager
from functools import partial
from unittest import mock

import numpy as np

from frcnn import _native
from frcnn.kernels import dispatch


def _call(process, target, name, inputs, options):
    # A tuple among the inputs is a shape: the op reads no data from it.
    arrays = [np.zeros(x, np.float32) if isinstance(x, tuple) else np.asarray(x) for x in inputs]
    types, values, specs = _native.plan(name, [(x.shape, x.dtype.name) for x in arrays], options)
    given = [*(x.astype(kind) for x, kind in zip(arrays, types)), np.array(values)]
    outputs = [np.empty(shape, kind) for shape, kind in specs]
    lines = [(name, target, len(given), len(outputs))]
    lines += [(x.dtype.name, x.nbytes, x.ndim, *x.shape) for x in given + outputs]
    process.stdin.write("".join(" ".join(map(str, line)) + "\n" for line in lines).encode())
    process.stdin.writelines(x.tobytes() for x in given)
    process.stdin.flush()
    answer = process.stdout.readline().decode().strip()
    if answer != "ok":
        raise RuntimeError(answer or "the driver died; its report is on standard error")
    results = [
        np.frombuffer(process.stdout.read(x.nbytes), x.dtype).reshape(x.shape) for x in outputs
    ]
    return results[0] if len(results) == 1 else tuple(results)


@contextmanager
def through_driver(command, target):
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        entries = {name: partial(_call, process, target, name) for name in vars(_native)}
        with mock.patch.object(dispatch, "_ENTRIES", entries):
            yield
    assert process.returncode == 0

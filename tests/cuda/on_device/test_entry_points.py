"""The AOT entry points, called as MindSpore calls them: by their C signature, with a handle."""

import ctypes
from unittest import mock

import numpy as np
import pytest
from support.cases import CASES, assert_agrees
from support.cases_cuda import OPS, example

from frcnn import _native, kernels
from frcnn import workloads as w
from frcnn.agreement import disagreement
from frcnn.kernels import cuda_library, dispatch
from frcnn.kernels.cuda_arrays import device_of

GUARD = 256


class Launch:
    """One call's buffers. The scratch starts as garbage, and lies between two guards."""

    def __init__(self, gpu, op, inputs, options):
        arrays = [np.zeros(x, "f4") if isinstance(x, tuple) else np.asarray(x) for x in inputs]
        kinds, values, outputs = _native.plan(
            op, [(x.shape, x.dtype.name) for x in arrays], options
        )
        specs = [(x.shape, kind) for x, kind in zip(arrays, kinds)]
        size = cuda_library.scratch_bytes(op, specs, values)
        self.specs = [*specs, (_native.register_options(values), "float64"), *outputs]
        self.specs.append(([size], "uint8"))
        self.inputs = [gpu.put(x.astype(kind, "C")) for x, kind in zip(arrays, kinds)]
        self.outputs = [gpu.put(np.ones(shape, kind)) for shape, kind in outputs]
        self.scratch = gpu.put(np.full(size + 2 * GUARD, 0xC3, np.uint8))
        address = device_of(self.scratch).address
        self.addresses = [*map(address, self.inputs), 0, *map(address, self.outputs)]
        self.addresses.append(address(self.scratch) + GUARD)


@pytest.mark.parametrize("op", OPS)
def test_c_signature(gpu, op):
    def entry(inputs, options):
        launch = Launch(gpu, op, inputs, options)
        signature = cuda_library.Signature(launch.specs)
        stream = ctypes.c_void_p(device_of(launch.scratch).stream())
        function = getattr(ctypes.CDLL(str(cuda_library.path())), f"frcnn_cuda_{op}")
        for _ in range(2):  # The second finds the first one's scratch.
            assert function(*signature.arguments(launch.addresses), stream, None) == 0
        scratch = gpu.get(launch.scratch)
        assert {*scratch[:GUARD], *scratch[-GUARD:]} == {0xC3}
        outputs = gpu.get_all(tuple(launch.outputs))
        return outputs[0] if len(outputs) == 1 else outputs

    call = example(op)
    with mock.patch.object(dispatch, "_ENTRIES", {op: entry}):
        assert_agrees(call.on(kernels), call)


def test_every_entry_point_is_tested(gpu):
    assert {op for op in vars(_native) if cuda_library.has_kernel(op)} == set(OPS)


@pytest.mark.parametrize(
    ("position", "spec", "shift", "message"),
    [
        (-1, ([10], "uint8"), 0, r"the scratch must have \d+ bytes, got 10"),
        (-1, None, 4, "the scratch must be aligned to 16 bytes"),
        (0, None, 4, "boxes must be aligned to 16 bytes"),
        (0, ([9, 4], "int32"), 0, "boxes must be float32, got int32"),
        (3, ([8], "int64"), 0, r"an output must be int64 of shape \(9,\)"),
    ],
)
def test_a_wrong_buffer_is_refused(gpu, position, spec, shift, message):
    launch = Launch(gpu, "nms", (np.ones((9, 4)), np.ones(9)), (0.5, 9, 0, False))
    launch.specs[position] = spec or launch.specs[position]
    launch.addresses[position] += shift
    with pytest.raises(RuntimeError, match=message):
        cuda_library.launch("nms", cuda_library.Signature(launch.specs), launch.addresses, 0)


def test_nms_scratch_is_linear(gpu):
    for n in (100_000, 1_000_000):
        specs = [([n, 4], "float32"), ([n], "float32"), ([n], "int64")]
        assert 0 < cuda_library.scratch_bytes("nms", specs, [0.5, n, 0, 1, 0]) < 100 * n + 2**20


def test_sizes_past_the_limits_are_refused_before_any_launch(gpu):
    pool = [1, 2, 0, 7, 7, 0]
    with pytest.raises(RuntimeError, match="the limit is 4294967295 values a map"):
        specs = [([1, 1, 2**16, 2**16], "float32"), ([1, 5], "float32")]
        cuda_library.scratch_bytes("roi_align", specs, pool)
    with pytest.raises(RuntimeError, match="too large for a CUDA grid"):
        specs = [([1, 2**20, 1, 1], "float16"), ([2**20, 5], "float32")]
        cuda_library.scratch_bytes("roi_align", specs, [1, 2, 0, 1, 1, 0])


def test_few_launches_serve_all_images_levels_and_classes(emulation):
    """At the detector's sizes, which docs/cuda.md lists. A memset counts as one."""
    rng, counts = np.random.default_rng(0), {}
    anchors, sizes, truth = w.anchors(), w.image_sizes(2), w.ground_truth(rng, 2, 9)
    head, valid = w.head_outputs(rng, 2, 1000, 80), np.ones((2, 1000), bool)
    rule = {"pos_iou": 0.7, "neg_iou": 0.3, "min_pos_iou": 0.3}
    maps, rois = w.normal(rng, 2, 1, 9, 9), w.rois(rng, 3, 2)
    for call in (
        w.Call("nms", (anchors[:2048], w.scores(rng, 2048), 0.1), {}),
        w.Call("roi_align", (maps, rois, 7), {}),
        w.Call("roi_align_backward", (w.normal(rng, 3, 1, 7, 7), rois, maps.shape), {}),
        CASES["ssd_targets-3-8732-9"](),
        w.Call("assign_boxes", (anchors, truth[0]), rule),
        w.Call("rpn_targets", (anchors, *truth, sizes, 1), {}),
        w.Call("proposals", (*w.rpn_outputs(rng, 2), anchors, sizes), {}),
        w.Call("sample_rois", (head[2], valid, *truth, 1), {}),
        w.Call("detections", (*head, valid, sizes), {}),
    ):
        emulation.launches.value = 0
        got = emulation.run(call)
        counts[call.op] = emulation.launches.value
        assert disagreement(got, call.on(kernels)) is None
    assert list(counts.values()) == [6, 1, 4, 6, 3, 7, 8, 6, 5]

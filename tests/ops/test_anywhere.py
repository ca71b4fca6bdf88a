"""The ops in threads, forked workers, mixed precision and long runs."""

import gc
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import mindspore as ms
import numpy as np
import pytest
from mindspore import Tensor, amp, nn
from support.scripts import run_script
from support.tensors import Apply, compile_a_sum_in_place, in_mode, to_arrays

from frcnn import kernels, ops
from frcnn.check import workloads as w


@pytest.mark.parametrize("preference", ["auto", "stock"])
def test_each_thread_gets_its_own_results(preference):
    def wrong_results(seed):
        rng, wrong = np.random.default_rng(seed), 0
        for _ in range(500):
            boxes = w.clustered(rng, 8)
            got = ops.IOU()(Tensor(boxes), Tensor(boxes)).asnumpy()
            wrong += not np.array_equal(got, kernels.box_iou(boxes, boxes, offset=1))
        return wrong

    with ops.backend.use(preference), ThreadPoolExecutor(4) as pool:
        assert list(pool.map(wrong_results, range(4))) == [0] * 4


def test_forked_and_dataset_workers_after_an_operator_has_run(tmp_path):
    source = """
        import multiprocessing
        import mindspore as ms
        import numpy as np
        from frcnn import ops

        def work(x):
            boxes = ms.Tensor(np.float32([[0, 0, 9, 9], [0, 0, 9, 10 * float(x) - 1]]))
            mask = ops.CheckValid()(boxes, ms.Tensor(np.float32([99, 99, 1])))
            assert ops.RandomChoiceWithMask(2)(mask)[1].asnumpy().all()
            return np.round(1 / ops.IOU()(boxes, boxes).asnumpy()[0, 1])

        assert (ms.ops.ones(3) + 1).asnumpy().sum() == 6 and work(2) == 2
        with multiprocessing.get_context("fork").Pool(2) as pool:
            assert pool.map(work, range(1, 9)) == list(range(1, 9))
        for forked in (False, True):
            rows = ms.dataset.NumpySlicesDataset(np.arange(1, 9), ["x"], shuffle=False)
            rows = rows.map(work, num_parallel_workers=2, python_multiprocessing=forked)
            found = [x for (x,) in rows.create_tuple_iterator(num_epochs=1, output_numpy=True)]
            assert found == list(range(1, 9))
    """
    run_script(tmp_path, source)


def test_unseeded_draws_differ_between_forked_workers(tmp_path):
    source = """
        import os
        from frcnn import ops

        seeds = ops.SeedStream()
        if child := os.fork():
            os.waitpid(child, 0)
        print(seeds().asnumpy(), flush=True)
        os._exit(0)
    """
    assert len(set(run_script(tmp_path, source).splitlines())) == 2


def test_exit_while_daemon_threads_are_in_kernels(tmp_path):
    source = """
        import threading, time
        import numpy as np
        from frcnn import kernels

        def work(boxes):
            while True:
                kernels.box_iou(boxes, boxes)

        for boxes in (np.ones((99, 4), "f4"), np.ones((900, 4), "f4"), np.ones((900, 4), "i2")):
            threading.Thread(target=work, args=(boxes,), daemon=True).start()
        time.sleep(0.1)
    """
    for _ in range(5):
        run_script(tmp_path, source)


class AllSeven(nn.Cell):
    def __init__(self, P):
        super().__init__()
        self.scale = ms.Parameter(Tensor(1.0))
        self.iou, self.nms, self.valid = P.IOU(), P.NMSWithMask(0.5), P.CheckValid()
        self.encode, self.decode = P.BoundingBoxEncode(), P.BoundingBoxDecode((99, 99))
        self.pool, self.choose = P.ROIAlign(2, 2, 0.5), P.RandomChoiceWithMask(3, 1, 1)

    def construct(self, rows, features, metas):
        boxes, valid = rows[:, 1:], self.valid(rows[:, 1:], metas)
        return (
            self.pool(features * self.scale, rows),
            self.iou(boxes, boxes),
            self.encode(boxes, boxes + 1),
            self.decode(boxes, boxes / 64),
            self.nms(ms.ops.concat((boxes, boxes[:, :1]), 1))[0],
            valid,
            self.choose(valid)[1],
        )


@pytest.mark.parametrize("preference", ["auto", "stock"])
@pytest.mark.parametrize("level", ["to_float", "O1", "O2", "O3"])
def test_mixed_precision_gives_stocks_types_and_values(mode, level, preference, monkeypatch):
    if level == "O1":  # It rewrites what lies below the working folder, as in a project's .venv.
        monkeypatch.chdir(Path(ops.__file__).parents[2])
    rows = Tensor([[0, 1, 1, 9, 9], [0, 2, 4, 12, 11]], ms.float32)
    inputs = rows, Tensor(w.normal(np.random.default_rng(0), 1, 2, 8, 8)), Tensor([11.0, 11, 1])

    def results(P):
        model = AllSeven(P)
        if level == "to_float":
            return to_arrays(model.to_float(ms.float16)(*inputs))
        return to_arrays(amp.auto_mixed_precision(model, level)(*inputs))

    with ops.backend.use(preference):
        ours = results(ops)
    for got, expected in zip(ours, results(ms.ops)):
        # Where PyNative mode would round float32 inputs, we take them as they are.
        assert got.dtype in (expected.dtype, *["f4"] * ((mode, level) == ("pynative", "to_float")))
        np.testing.assert_allclose(got, expected, rtol=1e-2, atol=1e-2)


@pytest.mark.parametrize("preference", ["auto", "composed"])
def test_a_stage_keeps_float32_under_to_float(mode, preference):
    anchors, truth = (
        np.float32([[0, 0, 4000, 4000], [0, 0, 8, 8]]),
        np.float32([[0, 0, 4000, 3000]]),
    )

    def assign(a, b):
        return ops.assign_boxes(a, b, pos_iou=0.7, neg_iou=0.3, min_pos_iou=0.9)

    with ops.backend.use(preference):
        got = Apply(assign).to_float(ms.float16)(Tensor(anchors), Tensor(truth))
    assert got.asnumpy().tolist() == [0, -1]


class Overlaps(nn.Cell):
    def __init__(self, side, mode):
        super().__init__()
        self.boxes = ms.Parameter(Tensor([[0, 0, side, side]], ms.float16), mode)
        self.iou = ops.IOU(mode)

    def construct(self, x):
        return self.iou(self.boxes, x)


class Both(nn.Cell):
    def __init__(self):
        super().__init__()
        self.first, self.second = Overlaps(1, "iou"), Overlaps(3, "iof")

    def construct(self, x):
        x = x[..., :4][:, None][:, 0]  # Indexing like this counts as a side effect.
        return self.first(x), self.second(x)


def test_a_graph_keeps_half_precision_parameters_of_one_shape_apart():
    compile_a_sum_in_place()
    with in_mode("graph"):
        overlaps = to_arrays(Both()(Tensor([[0, 0, 7, 7]], ms.float32)))
    assert [x.item() for x in overlaps] == [4 / 64, 16 / 64]


class Suppress(nn.Cell):
    def __init__(self, threshold):
        super().__init__()
        self.threshold = threshold

    def construct(self, rows):
        return ops.nms_with_mask(rows, self.threshold)[2]


ROWS = Tensor([[0, 0, 10, 10, 0.9], [0, 0, 10, 6, 0.8]], ms.float32)


@pytest.mark.parametrize("kind", [Tensor, ms.Parameter])
def test_a_tensor_is_refused_as_an_option(mode, kind):
    with pytest.raises(TypeError, match="iou_threshold is an option of nms_with_mask"):
        Suppress(kind(Tensor(0.5)))(ROWS)


@pytest.mark.parametrize("preference", ["auto", "stock"])
def test_numpy_options_are_read_at_each_call(preference):
    stds, boxes = np.ones(4), ROWS[:, :4]
    with ops.backend.use(preference):
        for stds[0] in (1, 2):
            got = ops.encode_boxes(boxes, boxes + 1, stds=stds, offset=np.int8(0)).asnumpy()
            np.testing.assert_allclose(got[:, 0], 0.1 / stds[0])


@pytest.mark.parametrize("kind", [np.float32, np.float64, np.array])
def test_numpy_options_compile(mode, kind):
    assert [Suppress(kind(x))(ROWS).asnumpy()[1] for x in (0.5, 0.7)] == [False, True]
    assert not Apply(ops.NMSWithMask(kind(0.5)))(ROWS)[2].asnumpy()[1]


def test_new_shapes_and_gradients_leave_nothing_behind():
    rois, ones = Tensor([[0.0, 0, 0, 4, 4]]), Tensor(np.ones((1, 1, 2, 2), "f4"))
    gradient = ms.ops.GradOperation(sens_param=True)(lambda x: ops.roi_align(x, rois, 2))

    def blocks_after(sizes):
        for size in sizes:
            gradient(Tensor(np.ones((1, 1, 5, size), "f4")), ones)
        gc.collect()
        sys._clear_type_cache()  # It keeps the names that MindSpore looks up.
        return sys.getallocatedblocks()

    # A leak shows in every round, while caches fill in a few.
    counts = [blocks_after(range(first, first + 100)) for first in range(5, 600, 100)]
    assert np.diff(counts).min() < 50


def test_the_first_gradient_of_a_process_does_not_race_with_its_first_launch(tmp_path):
    """On a busy machine, the race would abort nearly half of these processes."""
    source = """
        import os
        import mindspore as ms
        import numpy as np
        from frcnn import ops

        for _ in range(20):
            if not os.fork():
                x, rois = ms.Tensor(np.ones((1, 1, 9, 9), "f4")), ms.Tensor([[0.0, 1, 1, 5, 5]])
                total = ms.grad(lambda x: ops.roi_align(x, rois, 2))(x).asnumpy().sum()
                os._exit(round(total))
            print(os.waitstatus_to_exitcode(os.wait()[1]), flush=True)
    """
    assert run_script(tmp_path, source).split() == ["4"] * 20

"""Threads, forks, settings and memory."""

import multiprocessing
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support.cases import CASES, assert_same_bits

from frcnn import kernels
from frcnn.check import workloads as w

THREADED = [
    "box_iou-700-128",
    "roi_align_backward-40-60",
    "proposals-2-600-900-True-0",
    "assign_boxes-9999-300",
]


def python(code, **environment):
    command = [sys.executable, "-c", f"from frcnn import kernels\n{code}"]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)


def run_threaded(_=None):
    rng = np.random.default_rng(0)
    big = kernels.box_iou(w.scattered(rng, 3000), w.scattered(rng, 300))
    return [big, *(CASES[name]().on(kernels) for name in THREADED)]


def test_calls_from_several_python_threads(threads):
    threads(4)
    expected = run_threaded()
    with ThreadPoolExecutor(6) as pool:
        for results in pool.map(run_threaded, range(30)):
            for got, want in zip(results, expected):
                assert_same_bits(got, want)


@pytest.mark.filterwarnings("ignore:.*multi-threaded.*:DeprecationWarning")
def test_a_worker_forked_in_the_middle_of_a_call(threads):
    threads(3)
    expected, stop = run_threaded(), threading.Event()
    boxes = w.scattered(np.random.default_rng(0), 2000)

    def keep_busy():
        while not stop.is_set():
            kernels.box_iou(boxes, boxes)

    busy = threading.Thread(target=keep_busy)
    busy.start()
    try:
        with multiprocessing.get_context("fork").Pool(3) as pool:
            all_results = pool.map_async(run_threaded, range(3)).get(timeout=120)
    finally:
        stop.set()
        busy.join()
    for results in all_results:
        for got, want in zip(results, expected):
            assert_same_bits(got, want)


def test_the_gil_is_released():
    """With no forced switches, the other thread can run only while a call has let go of the GIL."""
    boxes, gate, ran = w.scattered(np.random.default_rng(0), 2000), threading.Event(), []
    other = threading.Thread(target=lambda: ran.append(gate.wait()))
    before = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        other.start()
        gate.set()
        assert any(kernels.box_iou(boxes, boxes).size and ran for _ in range(5000))
    finally:
        sys.setswitchinterval(before)
        other.join()


def test_threads_start_for_large_inputs_only_and_sleep_afterwards():
    result = python(
        """
import numpy as np, os, time
tasks = lambda: set(os.listdir("/proc/self/task"))
before = tasks()
kernels.box_iou(np.ones((50, 4)), np.ones((50, 4)))
print(len(tasks() - before))
kernels.box_iou(np.ones((3000, 4)), np.ones((3000, 4)))
states = lambda: [open(f"/proc/self/task/{t}/stat").read().split()[2] for t in tasks() - before]
for _ in range(1000):
    if set(states()) == {"S"}: break
    time.sleep(0.01)
print(*states())
""",
        FRCNN_NUM_THREADS="3",
    )
    assert result.stdout.split() == ["0", "S", "S"], result.stderr


def test_settings_from_the_environment():
    last = kernels.cpu_targets()[-1]
    code = "print(kernels.cpu_target(), kernels.num_threads())"
    assert python(code, FRCNN_CPU_TARGET=last, FRCNN_NUM_THREADS="5").stdout.split() == [last, "5"]
    assert "FRCNN_CPU_TARGET must be one of" in python(code, FRCNN_CPU_TARGET="mmx").stderr
    assert "FRCNN_NUM_THREADS must be from 1" in python(code, FRCNN_NUM_THREADS="two").stderr


def test_bad_settings():
    with pytest.raises(ValueError, match="got 0"):
        kernels.set_num_threads(0)
    with pytest.raises(ValueError, match="got 'mmx'"):
        kernels.set_cpu_target("mmx")


def test_arrays_need_no_mindspore_and_leave_subnormals_alone():
    code = """
import sys, numpy as np, frcnn.reference
kernels.box_iou([[0, 0, 1, 1]], [[0, 0, 1, 1]])
print("mindspore" in sys.modules, np.float32(1e-40) * np.float32(0.5) > 0)
"""
    assert python(code).stdout.split() == ["False", "True"]


def test_a_view_keeps_its_memory_from_reuse():
    boxes = w.scattered(np.random.default_rng(0), 1000)
    view = kernels.box_iou(boxes, boxes)[::2]
    expected = view.copy()
    others = [kernels.box_iou(boxes, boxes[::-1]) for _ in range(3)]
    assert not any(np.shares_memory(view, other) for other in others)
    np.testing.assert_array_equal(view, expected)


def test_memory_is_linear_and_returned():
    code = """
import numpy as np
from frcnn.check import workloads as w
status = lambda key: int(open("/proc/self/status").read().split(key + ":")[1].split()[0]) >> 10
rng = np.random.default_rng(0)
boxes, scores, anchors = w.scattered(rng, 400_000), w.scores(rng, 400_000), w.anchors()
start = status("VmHWM")
kernels.nms(boxes, scores, 0.5)
kernels.assign_boxes(anchors, boxes[:2000], pos_iou=0.7, neg_iou=0.3, min_pos_iou=0.3)
print(status("VmHWM") - start)
for rows in range(2000, 26000, 2000):
    kernels.box_iou(boxes[:rows], boxes[:2000])
print(status("VmRSS") - start)
"""
    peak, kept = map(int, python(code).stdout.split())
    assert peak < 100 and kept < 300  # MiB. The IoU results add up to 1,190.


def test_the_pool_keeps_a_repeated_jobs_memory_until_it_is_told_not_to():
    result = python("""
import numpy as np, resource
from frcnn import _native, kernels
def megabytes():
    return int(open("/proc/self/statm").read().split()[1]) * resource.getpagesize() >> 20
boxes, before = np.ones((4096, 4), np.float32), megabytes()
_native.keep_memory(True)
for _ in range(2):
    len([kernels.box_iou(boxes, boxes) for _ in range(6)])  # of 64 MiB each
assert 380 < megabytes() - before < 420
_native.keep_memory(False)
assert megabytes() - before < 290
print("returned")
""")
    assert "returned" in str(result)

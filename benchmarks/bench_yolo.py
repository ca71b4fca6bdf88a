"""YOLOv8's and YOLOX's assignment, beside the same rules on whole matrices."""

from harness import framework
from harness.cases import COMPOSED, Case, arrays, call, compare, numpy_reference

from frcnn.check import workloads as w


def case(op, batch, side, count, without=()):
    def make(rng):
        inputs = w.yolo_head(rng, batch, count, 80, (side, side))
        return call(op, *(inputs if op == "simota_assign" else w.as_task_aligned(inputs)))

    return Case(f"{op} {batch} × {side}², {count} boxes", make, without=without)


test_yolo = compare(
    [
        case(op, *size)
        for op in ("task_aligned_assign", "simota_assign")
        for size in ((1, 64, 2), (1, 640, 20), (16, 640, 50, COMPOSED), (1, 1280, 500, COMPOSED))
    ],
    {"arrays": arrays, **framework.composed(framework.stage), "reference": numpy_reference},
)

"""The best 300 detections from a one-stage head, at the thresholds of prediction and evaluation."""

from harness import framework, peers
from harness.cases import COMPOSED, Case, Entry, Target, arrays, call, compare

from frcnn.check import workloads as w
from frcnn.reference.arrays import padded

LIMIT = 300


def case(batch, count, classes, threshold, best_label=False):
    def make(rng):
        options = {"score_threshold": threshold, "best_label": best_label, "pre_nms": 30_000}
        inputs = w.dense_outputs(rng, batch, count, classes)
        return call("dense_detections", *inputs, iou_threshold=0.65, max_output=LIMIT, **options)

    labels = "best label" if best_label else "all labels"
    name = f"dense detections, {batch} × {count:,} × {classes}, {labels} above {threshold}"
    return Case(name, make, (Target(10, ("torchvision",)),), COMPOSED * (count > 1000))


def torchvision(given):
    torch, vision = peers.torch_and_vision()
    inputs, options = [*map(torch.from_numpy, given.args)], given.kwargs

    def one(boxes, scores):
        if options["best_label"]:
            scores, columns = scores.max(1)
            [rows] = torch.where(scores > options["score_threshold"])
            scores, columns = scores[rows], columns[rows]
        else:
            rows, columns = torch.where(scores > options["score_threshold"])
            scores = scores[rows, columns]
        if len(scores) > options["pre_nms"]:
            scores, best = scores.topk(options["pre_nms"])
            rows, columns = rows[best], columns[best]
        boxes = boxes[rows]
        keep = vision.ops.batched_nms(boxes, scores, columns, options["iou_threshold"])[:LIMIT]
        return boxes[keep], scores[keep], columns[keep] + 1, rows[keep]

    def read(images):
        return [[padded(part, LIMIT) for part in parts] for parts in zip(*images)]

    return Entry(torch.inference_mode()(lambda: [*map(one, *inputs)]), read)


test_dense_detections = compare(
    [
        case(1, 400, 3, 0.05),
        case(1, 8400, 80, 0.25, best_label=True),
        case(1, 8400, 80, 0.001),
        case(8, 8400, 80, 0.001),
        case(1, 67_995, 80, 0.05),
    ],
    {"arrays": arrays, **framework.composed(framework.stage), "torchvision": torchvision},
)

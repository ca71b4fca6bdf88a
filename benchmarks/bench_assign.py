"""Max-IoU assignment of 245,520 anchors, by torchvision's rule and by the MindSpore model zoo's."""

from harness import framework, peers
from harness.boxes import KINDS, exclusive
from harness.cases import Case, Entry, Target, arrays, call, compare, numpy_reference

from frcnn.check import workloads as w

THRESHOLDS = {"pos_iou": 0.7, "neg_iou": 0.3, "offset": 1}
RULES = {
    "torchvision's": {"min_pos_iou": 0.0, "claim": "best"},
    "the model zoo's": {"min_pos_iou": 0.3, "claim": "last"},
}


def case(count, kind, rule, *targets, without=()):
    def make(rng):
        # Whole numbers, so that every library finds the same ties.
        boxes = KINDS[kind](rng, count).round()
        return call("assign_boxes", w.anchors(), boxes, **THRESHOLDS, **RULES[rule])

    return Case(f"assign {count} {kind} boxes, {rule} rule", make, targets, without)


def torchvision(given):
    torch, vision = peers.torch_and_vision()
    anchors, boxes = (torch.from_numpy(exclusive(x)) for x in given.args)
    matcher = vision.models.detection._utils.Matcher(0.7, 0.3, allow_low_quality_matches=True)
    return Entry(lambda: matcher(vision.ops.box_iou(boxes, anchors)))


test_assign = compare(
    [
        case(10, "scattered", "torchvision's", Target(50, ("torchvision",))),
        case(
            100, "scattered", "torchvision's", Target(100, ("torchvision",)), without=("reference",)
        ),
        case(30, "COCO", "the model zoo's", without=("torchvision",)),
    ],
    {
        "arrays": arrays,
        **framework.composed(framework.stage),
        "reference": numpy_reference,
        "scalar": peers.scalar,
        "torchvision": torchvision,
    },
)

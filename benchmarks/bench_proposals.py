"""Proposals from the outputs of the RPN's convolutions on five levels."""

import numpy as np
from harness import framework, peers
from harness.cases import COMPOSED, Case, Entry, Target, arrays, call, compare, numpy_reference

from frcnn import ops
from frcnn.check import workloads as w

MIN_SIZE = 1e-3  # torchvision's


def corner_values(result, given):
    """Each coordinate in order of size, since a sigmoid makes ties of scores that differ."""
    return tuple(np.sort(boxes[valid], axis=0) for boxes, valid in zip(result[0], result[2]))


def case(batch, size, count, *targets):
    def make(rng):
        inputs = (*w.rpn_outputs(rng, batch, size), w.anchors(size, 0), w.image_sizes(batch, size))
        return call("proposals", *inputs, pre_nms=count, max_output=count, min_size=MIN_SIZE)

    name = f"proposals, {count:,} from {batch} × {size[0]} × {size[1]}"
    return Case(name, make, targets, (), corner_values)


def mindspore(given):
    (scores, deltas, anchors, sizes), options = given.args, given.kwargs

    def proposals(anchors, sizes, *levels):
        return ops.proposals(levels[:5], levels[5:], anchors, sizes, **options)

    return framework.Program(proposals, (anchors, sizes, *scores, *deltas))


def torchvision(given):
    """The steps of RegionProposalNetwork.forward after its head."""
    torch, vision = peers.torch_and_vision()
    module, limit = vision.models.detection.rpn, {"training": given.kwargs["pre_nms"]}
    rpn = module.RegionProposalNetwork(None, None, 0.7, 0.3, 256, 0.5, limit, limit, 0.7)
    scores, deltas = ([torch.from_numpy(x) for x in levels] for levels in given.args[:2])
    sizes = given.args[3].astype(int).tolist()
    anchors, counts = [torch.from_numpy(given.args[2])] * len(sizes), [x[0].numel() for x in scores]

    @torch.inference_mode()
    def run():
        objectness, offsets = module.concat_box_prediction_layers(scores, deltas)
        boxes = rpn.box_coder.decode(offsets, anchors).view(len(sizes), -1, 4)
        return rpn.filter_proposals(boxes, objectness, sizes, counts)

    return Entry(run, lambda result: (*result, [slice(None)] * len(sizes)))


test_proposals = compare(
    [
        case(2, (256, 320), 500),
        case(1, w.PICTURE, 2000, Target(30, COMPOSED), Target(5, ("torchvision",))),
        case(2, w.PICTURE, 1000, Target(30, COMPOSED), Target(5, ("torchvision",))),
    ],
    {
        "arrays": arrays,
        **framework.composed(mindspore),
        "reference": numpy_reference,
        "torchvision": torchvision,
    },
)

"""torchvision's Faster R-CNN as an outside implementation, for tests and benchmarks/detector.py.

Imports are local, so that a process can measure one library without loading the other.
"""

from unittest import mock

import numpy as np


def build(depth, num_classes, *, rois, resize, imagenet=False, seed=0):
    """A model with frozen batch norm and seeded weights. `resize` is (min_size, max_size)."""
    import torch
    from torchvision.models import resnet
    from torchvision.models.detection import FasterRCNN
    from torchvision.models.detection.backbone_utils import BackboneWithFPN
    from torchvision.ops import FrozenBatchNorm2d

    torch.manual_seed(seed)
    body = getattr(resnet, f"resnet{depth}")(norm_layer=FrozenBatchNorm2d)
    if imagenet:
        from huggingface_hub import hf_hub_download
        from safetensors.torch import load_file

        path = hf_hub_download(f"timm/resnet{depth}.tv_in1k", "model.safetensors")
        body.load_state_dict(load_file(path))
    else:
        for name, values in body.named_buffers():
            low, high = (-0.2, 0.2) if name.endswith(("bias", "mean")) else (0.5, 0.9)
            values.uniform_(low, high)
    for name, parameter in body.named_parameters():
        parameter.requires_grad = name.startswith(("layer2", "layer3", "layer4"))
    stages = {f"layer{i + 1}": str(i) for i in range(4)}
    widths = [body.inplanes // 2**i for i in (3, 2, 1, 0)]
    model = FasterRCNN(
        BackboneWithFPN(body, stages, widths, 256), num_classes + 1, box_batch_size_per_image=rois
    )
    model.transform.min_size, model.transform.max_size = resize[:1], resize[1]
    return model.eval()


def spread_predictions(model, picture):
    """Scales the last layers of a random model so that its scores and boxes differ clearly."""
    head, predictor = model.rpn.head, model.roi_heads.box_predictor
    wanted = {
        head.cls_logits: 1.0,
        head.bbox_pred: 0.2,
        predictor.cls_score: 1.5,
        predictor.bbox_pred: 0.5,
    }
    seen = {}

    def remember(layer, _, out):
        seen.setdefault(layer, float(out.std()))

    hooks = [layer.register_forward_hook(remember) for layer in wanted]
    detect(model, picture)
    for hook in hooks:
        hook.remove()
    for layer, std in wanted.items():
        layer.weight.data *= std / seen[layer]


def arrays(model):
    return {name: values.numpy() for name, values in model.state_dict().items()}


def as_tensor(picture):
    import torch

    return torch.from_numpy(np.array(picture)).permute(2, 0, 1) / 255


def as_targets(boxes, labels):
    import torch

    return [
        {"boxes": torch.tensor(b[k > 0]), "labels": torch.tensor(k[k > 0]).long()}
        for b, k in zip(boxes, labels)
    ]


def detect(model, picture):
    """Boxes, scores and labels for an RGB array."""
    import torch

    with torch.inference_mode():
        [found] = model([as_tensor(picture)])
    return found["boxes"].float().numpy(), found["scores"].float().numpy(), found["labels"].numpy()


def unmatched(ours, theirs, *, pixels=0.05, score=1e-3):
    """How many detections of either side have no twin of the same label on the other."""
    (boxes, scores, labels), (other_boxes, other_scores, other_labels) = ours, theirs
    twins = (
        (np.abs(boxes[:, None] - other_boxes).max(2) <= pixels)
        & (np.abs(scores[:, None] - other_scores) <= score)
        & (labels[:, None] == other_labels)
    )
    return int((~twins.any(0)).sum() + (~twins.any(1)).sum())


def compare_gradients(ours, theirs, images, sizes, boxes, labels):
    """Both models' losses, and the relative error of each of our gradients, by name.

    Sampling is random, so torchvision is given the anchors and RoIs that we drew. It works out
    their labels and targets itself.
    """
    import mindspore as ms
    import torch

    from frcnn.models import foreign

    drawn = {}

    def recording(part):
        sample = part.sample

        def record(*args):
            result = sample(*args)
            drawn[part] = result
            return result

        return mock.patch.object(type(part), "sample", staticmethod(record))

    def objective(*batch):
        losses = ms.ops.stack(ours.losses(*batch))
        return losses.sum(), losses

    parameters = ours.trainable_params()
    batch = map(ms.Tensor, (images, sizes, boxes, labels, np.array([0, 0], np.int32)))
    with recording(ours.rpn), recording(ours.head):
        (_, losses), gradients = ms.value_and_grad(objective, None, parameters, True)(*batch)

    def same_anchors(their_labels):
        positives, negatives = [], []
        for known, indices, kept in zip(their_labels, *drawn[ours.rpn][:2]):
            chosen = torch.zeros(len(known), dtype=torch.bool)
            chosen[indices[kept >= 0]] = True
            positives.append(chosen & (known == 1))
            negatives.append(chosen & (known == 0))
        return positives, negatives

    rois = [torch.tensor(b[kept >= 0]) for b, kept in zip(*drawn[ours.head][:2])]
    pictures = [as_tensor(image[: int(h), : int(w)]) for image, (h, w) in zip(images, sizes)]
    with (
        mock.patch.object(theirs.transform, "resize", lambda *unchanged: unchanged),
        mock.patch.object(theirs.rpn, "fg_bg_sampler", same_anchors),
        mock.patch.object(theirs.roi_heads, "add_gt_proposals", lambda *_: rois),
    ):
        named = theirs.train()(pictures, as_targets(boxes, labels))
    theirs.eval().zero_grad()
    sum(named.values()).backward()
    order = ("loss_objectness", "loss_rpn_box_reg", "loss_classifier", "loss_box_reg")

    found = {name: p.grad.numpy() for name, p in theirs.named_parameters() if p.requires_grad}
    shapes = {p.name: tuple(p.shape) for p in parameters}
    expected = foreign.translate(foreign.normalize_names(found), foreign.TORCHVISION, shapes)
    errors = {
        p.name: np.linalg.norm(g.asnumpy() - expected[p.name])
        / max(np.linalg.norm(expected[p.name]), 1e-30)
        for p, g in zip(parameters, gradients)
    }
    return losses.asnumpy(), np.array([named[key].item() for key in order]), errors

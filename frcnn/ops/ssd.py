"""SSD's training targets on tensors, as a function and as a cell. Neither has a gradient."""

import os
import threading
from typing import Any

from mindspore import Tensor, nn

from frcnn import kernels
from frcnn.kernels.convert import Four
from frcnn.ops.dispatch import frozen, run

_IMPORTED_BY = os.getpid()


def ssd_targets(
    anchors: Tensor,
    cls_preds: Tensor | None,
    gt_boxes: Tensor,
    gt_ids: Tensor,
    *,
    iou_thresh: float = 0.5,
    neg_thresh: float = 0.5,
    negative_mining_ratio: float = 3,
    stds: Four = (0.1, 0.1, 0.2, 0.2),
) -> tuple[Tensor, Tensor, Tensor]:
    """See `frcnn.kernels.ssd_targets`."""
    preds = () if cls_preds is None else (cls_preds,)
    rule = (iou_thresh, neg_thresh, negative_mining_ratio)
    options = ((0, 0, 0, 0), frozen(stds), 0, *rule, len(preds))
    return run("ssd_targets", (anchors, gt_boxes, gt_ids, *preds), options)


class SSDTargetGenerator(nn.Cell):
    """`ssd_targets` with its options fixed.

    It also takes arrays, and gives arrays if no input is a tensor. In a data worker there are no
    predictions yet: pass `negative_mining_ratio=-1`, and None for them.
    """

    def __init__(
        self,
        iou_thresh: float = 0.5,
        neg_thresh: float = 0.5,
        negative_mining_ratio: float = 3,
        stds: Four = (0.1, 0.1, 0.2, 0.2),
    ) -> None:
        super().__init__()
        self.options: dict[str, Any] = {
            "iou_thresh": iou_thresh,
            "neg_thresh": neg_thresh,
            "negative_mining_ratio": negative_mining_ratio,
            "stds": frozen(stds),
        }

    def __call__(self, anchors: Any, cls_preds: Any, gt_boxes: Any, gt_ids: Any) -> Any:
        inputs = (anchors, cls_preds, gt_boxes, gt_ids)
        if not any(isinstance(x, Tensor) for x in inputs):
            return kernels.ssd_targets(*inputs, **self.options)
        # MindSpore's operators hang in a forked worker, and can crash when threads share them.
        if os.getpid() != _IMPORTED_BY or threading.current_thread() is not threading.main_thread():
            arrays: list[Any] = [x.asnumpy() if isinstance(x, Tensor) else x for x in inputs]
            return tuple(map(Tensor.from_numpy, kernels.ssd_targets(*arrays, **self.options)))
        return super().__call__(
            *[x if x is None or isinstance(x, Tensor) else Tensor(x) for x in inputs]
        )

    def construct(
        self, anchors: Tensor, cls_preds: Tensor | None, gt_boxes: Tensor, gt_ids: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        return ssd_targets(anchors, cls_preds, gt_boxes, gt_ids, **self.options)

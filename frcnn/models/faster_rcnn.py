"""Faster R-CNN: a backbone, a feature pyramid, proposals, and a head that classifies them."""

import numpy as np
from mindspore import Tensor

from frcnn.models import either
from frcnn.models.box_head import BoxHead
from frcnn.models.config import ModelConfig
from frcnn.models.fpn import FeaturePyramid
from frcnn.models.glue import Values, constant, is_array, is_symbolic
from frcnn.models.layers import GraphConfig, Normalize, Part, Setup
from frcnn.models.resnet import ResNet
from frcnn.models.rpn import RegionProposalNetwork
from frcnn.ops import backend
from frcnn.ops.runtime.internals import compiling


class FasterRCNN(Part):
    """The detector. Calling it detects; `losses` is for training.

    `images` are RGB (B, H, W, 3), as uint8 or as float32 from 0 to 255. H and W are multiples of 32
    and may change between calls. `image_sizes` (B, 2) holds the height and width of each picture's
    content, at the top left. Boxes are x1, y1, x2, y2 in its pixels, with x2 = x1 + width.

    Args:
        num_classes: not counting the background.
        seed: of the first weights. None saves drawing them, for a model that will be loaded.
        native: whether the layers are our CPU kernels or MindSpore's. By default, ours on the CPU.
        folded: leaves the norms out, for `weights.folded_copy`.
    """

    def __init__(
        self,
        config: ModelConfig,
        num_classes: int,
        seed: int | None = 0,
        *,
        native: bool | None = None,
        folded: bool = False,
    ) -> None:
        super().__init__()
        if num_classes < 1:
            raise ValueError(f"num_classes must be at least 1, got {num_classes}")
        on_cpu = backend.device() == "CPU"
        native = on_cpu if native is None else native
        if native and not on_cpu:
            raise ValueError(f"native layers need the CPU, but the device is {backend.device()}")

        random = None if seed is None else np.random.default_rng(seed)
        setup = Setup(GraphConfig(**vars(config)), native, folded, random)
        self.config, self.num_classes, self.native = config, num_classes, native
        self.normalize = Normalize(setup)
        self.backbone = ResNet(setup)
        self.pyramid = FeaturePyramid(setup, self.backbone.channels)
        self.rpn = RegionProposalNetwork(setup)
        self.head = BoxHead(setup, num_classes)
        self.far_corner = (0, 0, config.offset, config.offset)
        self.overhang = (config.overhang,)
        for name, parameter in self.parameters_and_names():
            parameter.name = name

    def construct(
        self, images: Values, image_sizes: Values, threshold: float | None = None
    ) -> tuple[Values, ...]:
        """Detects objects that score above `threshold`, by default the config's.

        Returns:
            Boxes (B, K, 4), scores (B, K) and labels (B, K), best first, with label 0 for padding.
            Then the proposals (B, P, 4), and which of them (B, P) are not padding.
        """
        if self.runs_on_arrays() and not is_array(images):
            found = self.construct(images.asnumpy(), image_sizes.asnumpy(), threshold)
            return tuple(map(Tensor.from_numpy, found))
        levels = self.features(images, image_sizes)
        anchors = self.rpn.anchors(images.shape[1], images.shape[2], images)
        far_corner = constant(self.far_corner, images)
        limits = either.add(constant(self.overhang, images), image_sizes)
        proposals, valid = self.rpn.propose(levels, anchors, limits, training=False)
        boxes, scores, labels = self.head.detect(levels, proposals, valid, limits, threshold)
        boxes, proposals = either.add(boxes, far_corner), either.add(proposals, far_corner)
        return boxes, scores, labels, proposals, valid

    def losses(
        self, images: Values, image_sizes: Values, gt_boxes: Values, gt_labels: Values, seed: Values
    ) -> tuple[Values, Values, Values, Values]:
        """The RPN's class and box losses, then the head's.

        Args:
            gt_boxes: (B, G, 4).
            gt_labels: (B, G) int32. Classes count from 1; 0 is padding and -1 a crowd region.
            seed: two int32, such as the run's seed and the step, from which the sampling follows.
        """
        if not compiling():  # A graph cannot look at values.
            top = (gt_labels if is_array(gt_labels) else gt_labels.asnumpy()).max(initial=0)
            if top > self.num_classes:
                raise ValueError(f"gt_labels must be at most {self.num_classes}, got {top}")
        levels = self.features(images, image_sizes)
        if self.runs_on_arrays() and not is_array(images):  # These have no gradient.
            image_sizes, gt_boxes, gt_labels, seed = (
                x.asnumpy() for x in (image_sizes, gt_boxes, gt_labels, seed)
            )
        gt_boxes = gt_boxes - constant(self.far_corner, gt_boxes)
        _, height, width, _ = images.shape
        anchors = self.rpn.anchors(height, width, gt_boxes)

        indices, labels, targets = self.rpn.sample(anchors, image_sizes, gt_boxes, gt_labels, seed)
        rpn_class, rpn_box = self.rpn.losses(levels, height, width, indices, labels, targets)

        limits = image_sizes + constant(self.overhang, image_sizes)
        proposals, valid = self.rpn.propose(levels, anchors, limits, training=True)
        head_class, head_box = self.head.losses(
            levels, proposals, valid, limits, gt_boxes, gt_labels, seed
        )
        return rpn_class, rpn_box, head_class, head_box

    def runs_on_arrays(self) -> bool:
        """Whether the array kernels do all the work. It then also takes and gives arrays."""
        return self.native and not compiling() and backend.preference() == "auto"

    def features(self, images: Values, image_sizes: Values) -> list[Values]:
        """The pyramid's five levels."""
        shape = images.shape
        if not is_symbolic(images) and (
            len(shape) != 4 or shape[3] != 3 or 0 in shape or shape[1] % 32 or shape[2] % 32
        ):
            raise ValueError(
                f"images must be (B, H, W, 3) with H and W multiples of 32, got {shape}"
            )
        return self.pyramid(self.backbone(self.normalize(images, image_sizes)))

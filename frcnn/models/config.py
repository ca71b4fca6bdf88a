"""The detector's settings. Importable without MindSpore."""

import math
from dataclasses import dataclass, fields
from typing import Literal, get_args, get_origin

#: Strides of the pyramid's levels. Anchors lie on all five; RoIs are pooled from the first four.
STRIDES = (4, 8, 16, 32, 64)

Precision = Literal["float32", "bfloat16", "float16", "fast"]

_POSITIVE = """width pyramid_channels head_channels pixel_std anchor_scales anchor_ratios
    rpn_samples rpn_stds train_pre_nms train_proposals test_pre_nms test_proposals roi_samples
    roi_stds roi_size finest_scale max_detections"""
_NOT_NEGATIVE = """norm_epsilon rpn_allowed_border rpn_max_positive rpn_min_pos_iou rpn_beta
    proposal_min_size roi_max_positive roi_min_pos_iou roi_beta roi_sampling_ratio
    detection_min_size"""
_FRACTIONS = """rpn_pos_iou rpn_neg_iou proposal_iou roi_pos_iou roi_neg_iou score_threshold
    detection_iou"""
_ORDERED = (
    ("rpn_neg_iou", "rpn_pos_iou"),
    ("roi_neg_iou", "roi_pos_iou"),
    ("rpn_max_positive", "rpn_samples"),
    ("roi_max_positive", "roi_samples"),
)


@dataclass(frozen=True)
class ModelConfig:
    """Faster R-CNN with a feature pyramid. The defaults are the MindSpore model zoo's."""

    # Backbone
    depth: Literal[10, 18, 34, 50, 101, 152] = 50
    #: Channels of the stem. ImageNet weights need 64.
    width: int = 64
    #: Whether a bottleneck strides in its first 1×1 convolution (ResNet v1), or its 3×3 (v1.5).
    stride_first: bool = False
    #: Parts that do not learn, counted from the input: the stem, then the four stages.
    #: Use 0 when starting from random weights.
    frozen_stages: Literal[0, 1, 2, 3, 4, 5] = 2
    #: Whether batch norm's scale and shift learn. Its statistics never do.
    train_norm: bool = True
    norm_epsilon: float = 1e-5
    #: Rows and columns before the first window of the stem's max pooling.
    pool_padding: Literal[0, 1] = 0
    #: Of RGB values from 0 to 255.
    pixel_mean: tuple[float, float, float] = (123.675, 116.28, 103.53)
    pixel_std: tuple[float, float, float] = (58.395, 57.12, 57.375)
    pyramid_channels: int = 256
    #: Of the products in convolutions. Weights, boxes and losses are always float32.
    precision: Precision = "float32"

    # Boxes and anchors
    #: Inside the model a side is ``x2 - x1 + offset``.
    offset: Literal[0, 1] = 1
    #: Pixels by which decoded boxes may pass the far edges. MindSpore's decoder allows one.
    overhang: Literal[0, 1] = 0
    #: Anchor sides, in strides of their level.
    anchor_scales: tuple[float, ...] = (8.0,)
    #: Height over width.
    anchor_ratios: tuple[float, ...] = (0.5, 1.0, 2.0)
    #: "centre": anchors sit in the middle of their cells. "corner": on the cells' corners, spaced
    #: by picture size // map size, as in torchvision.
    anchor_grid: Literal["centre", "corner"] = "centre"
    #: A box claims its best anchors for itself ("last"), or for their own best box ("best").
    claim: Literal["last", "best"] = "last"

    # Region proposal network
    rpn_pos_iou: float = 0.7
    rpn_neg_iou: float = 0.3
    rpn_min_pos_iou: float = 0.3
    #: Anchors that leave the picture by more than this are not trained; infinity trains all.
    rpn_allowed_border: float = 0.0
    rpn_samples: int = 256
    rpn_max_positive: int = 128
    rpn_stds: tuple[float, float, float, float] = (1.0, 1.0, 1.0, 1.0)
    #: Where the smooth L1 loss turns from square to linear; 0 gives plain L1.
    rpn_beta: float = 1 / 9
    #: Candidates a level, and proposals a picture.
    train_pre_nms: int = 2000
    train_proposals: int = 2000
    test_pre_nms: int = 1000
    test_proposals: int = 1000
    proposal_iou: float = 0.7
    proposal_min_size: float = 0.0

    # Box head
    roi_pos_iou: float = 0.5
    roi_neg_iou: float = 0.5
    roi_min_pos_iou: float = 0.5
    roi_samples: int = 512
    roi_max_positive: int = 128
    roi_stds: tuple[float, float, float, float] = (0.1, 0.1, 0.2, 0.2)
    roi_beta: float = 1.0
    roi_size: int = 7
    roi_sampling_ratio: int = 2
    roi_mode: Literal["aligned", "legacy", "inclusive"] = "inclusive"
    #: RoIs under twice this size are pooled from the finest level.
    finest_scale: float = 56.0
    head_channels: int = 1024
    #: Whether the head also predicts a box for the background, which is never used.
    background_box: bool = False
    #: Whether all classes share one box, which then learns from all their objects.
    shared_box: bool = False
    #: Further passes of the head, each on the boxes of the last. Needs `shared_box`.
    refinements: Literal[0, 1, 2] = 0

    # Detections
    score_threshold: float = 0.05
    detection_iou: float = 0.5
    detection_min_size: float = 0.0
    max_detections: int = 100

    def __post_init__(self) -> None:
        for field in fields(self):
            choices = get_args(field.type)
            if get_origin(field.type) is Literal and getattr(self, field.name) not in choices:
                self._refuse(field.name, "one of " + ", ".join(map(repr, choices)))
        for names, wanted, accept in (
            (_POSITIVE, "positive and finite", lambda x: 0 < x < math.inf),
            (_NOT_NEGATIVE, "at least 0", lambda x: x >= 0),
            (_FRACTIONS, "between 0 and 1", lambda x: 0 <= x <= 1),
        ):
            for name in names.split():
                value = getattr(self, name)
                values = value if isinstance(value, tuple | list) else (value,)
                if not values or not all(map(accept, values)):
                    self._refuse(name, wanted)
        for low, high in _ORDERED:
            if getattr(self, low) > getattr(self, high):
                self._refuse(low, f"at most {high} ({getattr(self, high)})")
        if self.shared_box and self.background_box:
            self._refuse("background_box", "false with shared_box")
        if self.refinements and not self.shared_box:
            self._refuse("refinements", "0 without shared_box")

    def _refuse(self, name: str, wanted: str) -> None:
        raise ValueError(f"{name} must be {wanted}, got {getattr(self, name)!r}")

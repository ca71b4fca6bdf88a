"""Each op that the model calls, in ONNX's standard operators. Arguments are the declared ones."""

import math
from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any

import numpy as np
from mindspore import Parameter

from frcnn.inference.exporting.symbols import Dim, Symbol
from frcnn.spec import OPS
from frcnn.spec.kinds import Four

_DROPPED = -1e30  # The score of a candidate that is out. Not every runtime can take an infinity.
# For symbols these give symbols, which NumPy's types do not tell.
_where: Callable[..., Symbol] = np.where  # type: ignore[assignment]
_concatenate: Callable[..., Symbol] = np.concatenate


def _lowering(function: Callable[..., Any]) -> Callable[..., Any]:
    """Fills in the op's defaults, and reads its parameters."""

    def read(x: Any) -> Any:
        if isinstance(x, list | tuple):
            return tuple(map(read, x))
        return x.asnumpy() if isinstance(x, Parameter) else x

    @wraps(function)
    def lowered(*args: Any, **kwargs: Any) -> Any:
        arguments = OPS[function.__name__].bind(*args, **kwargs)
        # Only a model with native layers is exported, and its maps are channels-last.
        assert arguments.pop("channels_last", True)
        return function(**{name: read(value) for name, value in arguments.items()})

    return lowered


def arange(count: Symbol, dtype: Any = np.float32) -> Symbol:
    return count.graph.node("Range", 0, count, 1).astype(dtype)


def _planar(x: Symbol) -> Symbol:
    return x.transpose(0, 3, 1, 2)


def _strided(y: Symbol, x: Symbol, stride: int) -> Symbol:
    """Planar `y`, with sides named after those of `x`, which tells what maps are of one size."""
    sides: list[Dim] = [
        new if isinstance(new, int) else old if stride == 1 else f"{old}/{stride}"
        for old, new in zip(x.dims[1:3], y.dims[2:])
    ]
    return y.with_dims(*y.dims[:2], *sides)


@_lowering
def normalize_images(images: Symbol, image_sizes: Symbol, mean: Any, std: Any) -> Symbol:
    _, height, width, _ = images.shape
    sizes = image_sizes.reshape(-1, 2, 1, 1)
    inside = (arange(height)[:, None] < sizes[:, :1]) & (arange(width) < sizes[:, 1:])
    mean, std = (np.reshape(values, (3, 1, 1)) for values in (mean, std))
    x = (_planar(images).astype(np.float32) - mean) / std * inside.astype(np.float32)
    return x.with_dims(*_planar(images).dims).transpose(0, 2, 3, 1)


@_lowering
def convolve(
    x: Symbol,
    weight: np.ndarray,
    bias: np.ndarray,
    norm: Sequence[np.ndarray] | None,
    epsilon: float,
    residual: Symbol | None,
    valid: Symbol | None,
    stride: int,
    padding: int,
    relu: bool,
    bfloat16: bool,
) -> Symbol:
    """The model comes folded and in float32, and it reads no row that is not `valid`."""
    assert norm is None
    node = x.graph.node
    if x.ndim == 2:
        y = node("Gemm", x, weight.reshape(-1, len(bias)).T, bias, transB=1)
    else:
        shape = {"kernel_shape": weight.shape[:2], "strides": [stride] * 2, "pads": [padding] * 4}
        y = node("Conv", _planar(x), weight.transpose(3, 2, 0, 1), bias, **shape)
        y, residual = _strided(y, x, stride), None if residual is None else _planar(residual)
    if residual is not None:
        if residual.dims[2:] != y.dims[2:]:
            nearest = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
            residual = node("Resize", residual, None, [1.0, 1.0, 2.0, 2.0], **nearest)
        y = (y + residual).with_dims(*y.dims)
    y = node("Relu", y) if relu else y
    return y if x.ndim == 2 else y.transpose(0, 2, 3, 1)


@_lowering
def max_pool_nhwc(x: Symbol, size: int, stride: int, padding: int) -> Symbol:
    pads = [padding] * 2 + [size - 1 - padding] * 2
    y = x.graph.node(
        "MaxPool", _planar(x), kernel_shape=[size] * 2, strides=[stride] * 2, pads=pads
    )
    return _strided(y, x, stride).transpose(0, 2, 3, 1)


@_lowering
def grid_anchors(base_anchors: np.ndarray, feature_shape: Sequence[Symbol], stride: Any) -> Symbol:
    y, x = (arange(count, np.int64) * step for count, step in zip(feature_shape, stride))
    down = y.astype(np.float32).reshape(-1, 1, 1, 1) * [0, 1, 0, 1]
    across = x.astype(np.float32).reshape(-1, 1, 1) * [1, 0, 1, 0] + base_anchors
    return (down + across).reshape(-1, 4)


@_lowering
def decode_boxes(
    anchors: Symbol,
    deltas: Symbol,
    means: Four,
    stds: Four,
    max_shape: None,
    wh_ratio_clip: float,
    offset: int,
) -> Symbol:
    """Also for more axes, which broadcast. The model clips to sizes that are inputs."""
    assert max_shape is None
    node, limit = anchors.graph.node, abs(math.log(wh_ratio_clip))
    near, far, steps = anchors[..., :2], anchors[..., 2:], deltas * stds + means
    sides = far - near + offset
    centres = (near + far) * 0.5 + sides * steps[..., :2]
    halves = (sides * np.exp(node("Clip", steps[..., 2:], -limit, limit)) - offset) * 0.5
    return _concatenate([centres - halves, centres + halves], -1)


def _decoded(
    anchors: Symbol, deltas: Symbol, sizes: Symbol, min_size: float, offset: int, **coding: Any
) -> tuple[Symbol, Symbol]:
    """Boxes (B, ..., 4) within their pictures, and which of them are large enough."""
    ends = sizes[:, [1, 0, 1, 0]].reshape(-1, *[1] * (deltas.ndim - 2), 4) - offset
    boxes = np.minimum(np.maximum(decode_boxes(anchors, deltas, offset=offset, **coding), 0), ends)
    large = boxes[..., 2:] - boxes[..., :2] + offset >= min_size
    return boxes, large[..., 0] & large[..., 1]


def _best(scores: Symbol, count: int) -> list[Symbol]:
    """Up to `count` of each row (B, N), best first, and their places."""
    graph = scores.graph
    return graph.node("TopK", scores, graph.vector(np.minimum(scores.shape[1], count)), axis=1)


def _rows_at(boxes: Symbol, places: Symbol) -> Symbol:
    """(B, K, 4), from each picture's boxes (B, N, 4) and places (B, K)."""
    firsts = arange(boxes.shape[0], np.int64)[:, None] * boxes.shape[1]
    return boxes.reshape(-1, 4)[places + firsts]


def _suppressed(boxes: Symbol, scores: Symbol, iou_threshold: float, count: int) -> Symbol:
    """The scores (L, N) of lists of boxes (L, N, 4), with all that NMS does not keep dropped."""
    if iou_threshold >= 1:
        return scores
    node, lists = scores.graph.node, scores[:, None]
    # OpenVINO also suppresses at an IoU that equals the threshold.
    above = max(np.nextafter(np.float32(iou_threshold), np.float32(1)), np.float32(1e-20))
    kept = node("NonMaxSuppression", boxes, lists, [count], [above], [_DROPPED / 2])
    places = kept[:, 0] * scores.shape[1] + kept[:, 2]
    flat = scores.reshape(-1)
    dropped = node("Expand", _DROPPED, node("Shape", flat))
    return node("ScatterElements", dropped, places, flat[places]).reshape(*scores.shape)


@_lowering
def proposals(
    scores: Sequence[Symbol],
    deltas: Sequence[Symbol],
    anchors: Symbol,
    image_sizes: Symbol,
    pre_nms: int,
    max_output: int,
    iou_threshold: float,
    **coding: Any,
) -> tuple[Symbol, Symbol, Symbol]:
    """It has only as many rows as the fullest picture needs, since padding would cost time."""
    graph, batch, first = anchors.graph, image_sizes.shape[0], 0
    boxes, ranked = [], []
    for level_scores, level_deltas in zip(scores, deltas):
        every = level_scores.reshape(batch, -1)
        best, places = _best(every, pre_nms)
        steps = _rows_at(level_deltas.reshape(batch, -1, 4), places)
        decoded, large = _decoded(anchors[places + first], steps, image_sizes, **coding)
        boxes.append(decoded)
        best = _where(large, best, _DROPPED)
        ranked.append(_suppressed(decoded, best, iou_threshold, max_output))
        first = first + every.shape[1]
    every = _concatenate(ranked, 1)
    counts = graph.node("ReduceSum", (every > _DROPPED).astype(np.int64), [1])
    most = graph.node("ReduceMax", counts, keepdims=0)
    best, places = _best(every, np.minimum(np.maximum(most, 1), max_output))
    return _rows_at(_concatenate(boxes, 1), places), best, best > _DROPPED


@_lowering
def pyramid_roi_align(
    features: Sequence[Symbol],
    rois: Symbol,
    output_size: int,
    spatial_scales: Sequence[float],
    finest_scale: float,
    sampling_ratio: int,
    mode: str,
    offset: int,
) -> Symbol:
    """Padding is pooled from the first picture, as nothing reads its result."""
    node, boxes = rois.graph.node, rois[:, 1:]
    pictures = np.maximum(rois[:, 0], 0).astype(np.int64)
    sides = boxes[:, 2:] - boxes[:, :2] + offset
    sizes = np.sqrt(node("Relu", sides[:, 0] * sides[:, 1])) / finest_scale + 1e-6
    levels = sum((sizes >= 2.0**level).astype(np.int64) for level in range(1, len(features)))
    options = {
        "output_height": output_size,
        "output_width": output_size,
        "sampling_ratio": sampling_ratio,
        "coordinate_transformation_mode": "output_half_pixel" if mode == "legacy" else "half_pixel",
    }
    pooled, rows = [], []
    for level, (maps, scale) in enumerate(zip(features, spatial_scales)):
        rows.append(node("NonZero", np.equal(levels, level))[0])
        own = boxes[rows[-1]]
        if mode == "inclusive":  # It has no shift of half a cell, and reaches one pixel further.
            own = own + np.add([0, 0, 1, 1], 0.5 / scale)
        inputs = _planar(maps), own, pictures[rows[-1]]
        pooled.append(node("RoiAlign", *inputs, spatial_scale=scale, **options))
    counted = arange(rois.shape[0], np.int64)
    order = node("ScatterElements", counted, _concatenate(rows), counted)
    return _concatenate(pooled)[order].transpose(0, 2, 3, 1)


@_lowering
def detections(
    logits: Symbol,
    deltas: Symbol,
    proposals: Symbol,
    valid: Symbol,
    image_sizes: Symbol,
    score_threshold: float,
    iou_threshold: float,
    max_output: int,
    **coding: Any,
) -> tuple[Symbol, Symbol, Symbol]:
    graph, (batch, count) = logits.graph, valid.shape
    scores = graph.node("Softmax", logits, axis=2)[..., 1:]  # (B, P, C)
    classes = scores.shape[2]
    steps = deltas.reshape(batch, count, -1, 4)
    steps = graph.node("Slice", steps, graph.vector(0 - classes), [2**31 - 1], [2])
    steps = steps.with_dims(*valid.dims, "classes", 4)
    boxes, large = _decoded(proposals[:, :, None], steps, image_sizes, **coding)
    scores = _where((scores > score_threshold) & large & valid[..., None], scores, _DROPPED)
    scores = _suppressed(
        boxes.transpose(0, 2, 1, 3).reshape(-1, count, 4),
        scores.transpose(0, 2, 1).reshape(-1, count),
        iou_threshold,
        max_output,
    )
    # Back to the order proposal, class, which decides ties.
    scores = scores.reshape(batch, -1, count).transpose(0, 2, 1).reshape(batch, -1)
    padded = graph.node("Pad", scores, [0, 0, 0, max_output], _DROPPED)
    best, places = graph.node("TopK", padded, [max_output], axis=1)
    real = best > _DROPPED
    places = _where(real, places, 0)
    return (
        _where(real[..., None], _rows_at(boxes.reshape(batch, -1, 4), places), 0),
        _where(real, best, 0),
        _where(real, graph.node("Mod", places, classes) + 1, 0).astype(np.int32),
    )

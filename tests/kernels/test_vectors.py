"""Expected values from the tests of MindSpore, mmcv, mmdetection and MXNet."""

import json

import numpy as np
import pytest

from frcnn import kernels, reference


def array(value):
    return np.array(value["data"], value["dtype"]).reshape(value["shape"])


def iou(face, x, p):
    matrix = face.box_iou(x["boxes1"], x["boxes2"], mode=p["mode"], offset=p["offset"])
    return matrix if p["pairwise"] else matrix.diagonal()


def coder(p):
    return {key: p[key] for key in ("means", "stds", "offset")}


def bbox_encode(face, x, p):
    return face.encode_boxes(x["anchors"], x["gt"], **coder(p))


def bbox_decode(face, x, p):
    options = {**coder(p), "wh_ratio_clip": p["wh_ratio_clip"]}
    if p["corner_shift"] == p["offset"] / 2:
        return face.decode_boxes(x["anchors"], x["deltas"], **options, max_shape=p["max_shape"])
    boxes = face.decode_boxes(x["anchors"], x["deltas"], **options) + np.array(
        [-0.5, -0.5, 0.5, 0.5]
    )
    return boxes.clip(0, np.tile(p["max_shape"][::-1], 2) - p["offset"])


def nms(face, x, p):
    options = {"classes": x.get("labels"), "max_output": p.get("max_output"), "offset": p["offset"]}
    keep = face.nms(x["boxes"], x["scores"], p["iou_threshold"], **options)
    return keep[x["scores"][keep] > (p.get("score_threshold") or -np.inf)]


def sampling(p):
    mode = "aligned" if p["aligned"] else "inclusive" if p["offset"] else "legacy"
    return {
        "mode": mode,
        "spatial_scale": p["spatial_scale"],
        "sampling_ratio": p["sampling_ratio"],
    }


def roi_align(face, x, p):
    return face.roi_align(x["features"], x["rois"], p["output_size"], **sampling(p))


def roi_align_grad(face, x, p):
    return face.roi_align_backward(x["grad_output"], x["rois"], p["input_shape"], **sampling(p))


def check_valid(face, x, p):
    return face.check_valid(x["boxes"], x["img_metas"])


def anchors(face, x, p):
    options = {"offset": p["offset"], "center": p["center"], "rounded": p["round"]}
    base = face.base_anchors(p["base_size"], p["scales"], p["ratios"], **options)
    return face.grid_anchors(base, p["featmap_hw"], p["stride_xy"][::-1])


def max_iou_assign(face, x, p):
    crowds = x.get("gt_ignore", np.zeros((0, 4)))
    rule = {
        "pos_iou": p["pos_iou_thr"],
        "neg_iou": p["neg_iou_thr"],
        "min_pos_iou": p["min_pos_iou"],
    }
    labels = [1] * len(x["gt"]) + [-1] * len(crowds)
    return face.assign_boxes(x["boxes"], np.vstack([x["gt"], crowds]), **rule, gt_labels=labels) + 1


RUNNERS = [
    iou,
    bbox_encode,
    bbox_decode,
    nms,
    roi_align,
    roi_align_grad,
    check_valid,
    anchors,
    max_iou_assign,
]


@pytest.mark.parametrize("face", [kernels, reference])
@pytest.mark.parametrize("run", RUNNERS)
def test_vectors(shared, target, face, run):
    files = sorted((shared / "vectors").glob("*.json"))
    cases = [case for file in files for case in json.loads(file.read_bytes())["cases"]]
    cases = [case for case in cases if case["op"].removeprefix("batched_") == run.__name__]
    assert cases
    for case in cases:
        got = run(
            face, {name: array(value) for name, value in case["inputs"].items()}, case["params"]
        )
        (expected,) = map(array, case["expected"].values())
        assert got.shape == expected.shape, case["name"]
        np.testing.assert_allclose(
            got.astype(float), expected, **case["tolerance"], err_msg=case["name"]
        )

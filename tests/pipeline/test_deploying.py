"""`frcnn export`: other runtimes give the checkpoint's detections."""

import json
import os
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest
from PIL import Image
from support.models import tiny
from support.pipeline import frcnn
from support.tensors import compile_a_sum_in_place
from support.torchvision_twin import unmatched

from frcnn import Detector
from frcnn.checkpoint import Checkpoint
from frcnn.config import Config, DataConfig
from frcnn.data.transforms import pad_pictures
from frcnn.inference.exporting import export
from frcnn.models import state
from frcnn.ops.runtime.internals import parse_mindir

# Both runtimes would otherwise report their use over the network.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
sys.modules.setdefault("openvino_telemetry", None)

CLASSES = ("cat", "狗", 'a "b", c')
SETTINGS = {
    "zoo": {"overhang": 1, "finest_scale": 8.0},
    "torchvision": {
        "offset": 0,
        "roi_mode": "legacy",
        "anchor_grid": "corner",
        "background_box": True,
        "pool_padding": 1,
        "anchor_scales": (1.0, 8.0),
        "rpn_stds": (0.5, 1.0, 2.0, 30.0),
    },
    "aligned": {
        "offset": 0,
        "roi_mode": "aligned",
        "roi_sampling_ratio": 0,
        "roi_size": 3,
        "proposal_min_size": 20.0,
        "detection_min_size": 30.0,
        "test_pre_nms": 7,
        "max_detections": 200,
    },
    "refined": {"shared_box": True, "refinements": 1, "finest_scale": 8.0},
    "bottlenecks": {"depth": 50, "stride_first": True, "proposal_iou": 1.0, "detection_iou": 0.0},
}


def checkpoint(**changes):
    """Random weights, scaled so that scores and boxes differ clearly."""
    model = tiny(**changes)
    weights = state(model)
    for name, factor in {"head.score": 20, "head.box": 300, "rpn.score": 20, "rpn.box": 5}.items():
        weights[f"{name}.weight"] *= factor
    config = Config(model=model.config, data=DataConfig(resize="fit", size=(64, 90)))
    return Checkpoint(config, CLASSES, weights, threshold=0.75)


def onnxruntime(path):
    runtime = pytest.importorskip("onnxruntime")
    options = runtime.SessionOptions()
    options.intra_op_num_threads = 1
    session = runtime.InferenceSession(path, options, ["CPUExecutionProvider"])
    return lambda inputs: session.run(["boxes", "scores", "labels"], inputs)


def openvino(path):
    options = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": 1}
    options["ENABLE_CPU_PINNING"] = False
    model = pytest.importorskip("openvino").Core().compile_model(path, "CPU", options)
    return lambda inputs: model(inputs).to_tuple()


def noise(*size):
    return np.random.default_rng(size).integers(0, 256, (*size, 3), np.uint8)


def assert_same(got, expected):
    """Returns the number of detections."""
    assert [(x.shape, x.dtype) for x in got] == [(x.shape, x.dtype) for x in expected[:3]]
    np.testing.assert_allclose(got[1], expected[1], atol=1e-3)
    for ours, theirs in zip(zip(*got), zip(*expected[:3])):
        assert unmatched(ours, theirs) == 0
    return np.count_nonzero(got[2])


@pytest.mark.parametrize("runtime", [onnxruntime, openvino])
@pytest.mark.parametrize("name", SETTINGS)
def test_one_file_serves_any_size_and_batch(name, runtime, tmp_path):
    saved = checkpoint(**SETTINGS[name])
    export(saved, tmp_path / "a.onnx")
    run, model = runtime(tmp_path / "a.onnx"), Detector.from_checkpoint(saved).model
    for pictures in ([noise(96, 128), noise(70, 101)], [noise(160, 64)], [noise(32, 32)]):
        images, sizes = pad_pictures(pictures)
        assert assert_same(run({"images": images, "image_sizes": sizes}), model(images, sizes))
    images, sizes = pad_pictures([unpadded := noise(45, 75)])
    assert assert_same(run({"images": unpadded[None], "image_sizes": sizes}), model(images, sizes))


@pytest.mark.parametrize("runtime", [onnxruntime, openvino])
@pytest.mark.parametrize("changes", [{"score_threshold": 1.0}, {"proposal_min_size": 999.0}])
def test_no_objects_give_only_padding(changes, runtime, tmp_path):
    export(checkpoint(**changes, offset=0), tmp_path / "a.onnx")
    images, sizes = pad_pictures([noise(64, 64)])
    outputs = runtime(tmp_path / "a.onnx")({"images": images, "image_sizes": sizes})
    assert [x.shape for x in outputs] == [(1, 20, 4), (1, 20), (1, 20)]
    assert not any(x.any() for x in outputs)


def test_the_command_writes_standard_operators_and_metadata(tmp_path, capsys):
    source, out = tmp_path / "a.ckpt", tmp_path / "a.onnx"
    checkpoint().save(source)
    command = ("export", "--checkpoint", source, "--format", "onnx", "--out")
    assert frcnn(*command, out) == 0
    first, model = out.read_bytes(), onnx.load(out)
    onnx.checker.check_model(model, full_check=True)
    assert {node.domain for node in model.graph.node} == {""}
    assert {p.key: json.loads(p.value) for p in model.metadata_props} == {
        "classes": list(CLASSES),
        "threshold": 0.75,
        "resize": "fit",
        "size": [64, 90],
        "antialias": True,
    }
    for options, message in (
        ((out,), "pass --overwrite"),
        ((source, "--overwrite"), "never replaced"),
        ((out, "--size", 64, 64), "any size"),
        ((out, "--format", "mindir"), "named *.mindir"),
        ((tmp_path / "a.mindir", "--format=mindir", "--set=model.roi_sampling_ratio=0"), "no form"),
    ):
        assert frcnn(*command, *options) == 1
        assert message in capsys.readouterr().err
    assert frcnn(*command, out, "--overwrite", "--set", "model.precision=fast") == 0
    assert out.read_bytes() == first
    assert frcnn(*command, out, "--overwrite", "--set", "model.max_detections=7") == 0
    assert onnx.load(out).graph.output[1].type.tensor_type.shape.dim[1].dim_value == 7


def test_a_detector_that_resizes_without_rounding_takes_floats(tmp_path):
    saved = checkpoint()
    saved = replace(saved, config=saved.config.updated({"data": {"antialias": False}}))
    export(saved, tmp_path / "a.onnx")
    images, sizes = pad_pictures([noise(64, 96) * np.float32(0.9)])
    got = onnxruntime(tmp_path / "a.onnx")({"images": images, "image_sizes": sizes})
    assert assert_same(got, Detector.from_checkpoint(saved).model(images, sizes))


def test_the_manuals_example_gives_what_predict_gives(tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "docs" / "deploying.md").read_text("utf-8")
    monkeypatch.chdir(tmp_path)
    Image.fromarray(noise(150, 170)).save("photo.jpg")
    saved = checkpoint()
    [every] = Detector.from_checkpoint(saved).predict("photo.jpg", threshold=0.05)
    saved = replace(saved, threshold=float(every.scores[4:6].mean()))
    export(saved, "detector.onnx")
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], example := {})
    assert example["names"] == every.names[:5]
    np.testing.assert_allclose(example["boxes"], every.boxes[:5], atol=0.05)


WITHOUT_FRCNN = """
import sys
sys.modules["frcnn"] = None
import mindspore as ms, numpy as np
ms.set_context(mode=ms.GRAPH_MODE)
detector = ms.nn.GraphCell(ms.load("a.mindir"))
outputs = detector(*map(ms.Tensor, np.load("in.npz").values()))
np.savez("out.npz", *(x.asnumpy() for x in outputs))
"""


def test_mindir_runs_in_a_process_without_frcnn(tmp_path):
    compile_a_sum_in_place()
    saved = checkpoint(**SETTINGS["refined"], overhang=1, test_proposals=12, max_detections=5)
    export(replace(saved, threshold=None), tmp_path / "a.mindir", "mindir")
    written = (tmp_path / "a.mindir").read_bytes()
    assert b"libfrcnn" not in written
    metadata = {key: json.loads(value) for key, value in parse_mindir(written).user_info.items()}
    assert (metadata["input_size"], metadata["threshold"]) == ([64, 96], 0.5)
    inputs = pad_pictures([noise(60, 90)])
    np.savez(tmp_path / "in.npz", *inputs)
    command, env = [sys.executable, "-c", WITHOUT_FRCNN], {"ONEDNN_MAX_CPU_ISA": "AVX2"}
    subprocess.run(command, cwd=tmp_path, env=os.environ | env, check=True, timeout=300)
    got = list(np.load(tmp_path / "out.npz").values())
    assert assert_same(got, Detector.from_checkpoint(saved).model(*inputs))
    with pytest.raises(ValueError, match="pass --overwrite"):
        export(saved, tmp_path / "a.mindir", "mindir")

"""`--init coco`, against a server on this machine that holds a made-up detector."""

import hashlib
import io
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import numpy as np
import pytest
from support.foreign import torchvision_arrays
from support.pipeline import document, frcnn, write_coco

from frcnn.checkpoint import Checkpoint
from frcnn.config import preset
from frcnn.training import pretrained
from frcnn.training.choosing import BUDGETS

torch = pytest.importorskip("torch")
PUBLISHED_URL = pretrained.URL
ARRAYS = torchvision_arrays(classes=90, inner="")


class Host(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests += 1
        self.send_response(self.server.status)
        self.send_header("Content-Length", str(len(self.server.content)))
        self.end_headers()
        self.wfile.write(self.server.spoil(self.server.content))

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def host(tmp_path, monkeypatch):
    tensors = {name: torch.from_numpy(array) for name, array in ARRAYS.items()}
    torch.save(tensors, file := io.BytesIO(), _use_new_zipfile_serialization=False)
    with HTTPServer(("127.0.0.1", 0), Host) as server:
        server.content, server.requests, server.status, server.spoil = (
            file.getvalue(),
            0,
            200,
            bytes,
        )
        name = f"coco-{hashlib.sha256(server.content).hexdigest()[:8]}.pth"
        monkeypatch.setattr(pretrained, "URL", f"http://127.0.0.1:{server.server_port}/{name}")
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def cached(tmp_path):
    return [path for path in (tmp_path / "cache").rglob("*.*") if path.name != ".lock"]


def test_the_address_is_torchvisions():
    detection = pytest.importorskip("torchvision.models.detection")
    assert detection.FasterRCNN_ResNet50_FPN_Weights.COCO_V1.url == PUBLISHED_URL


def test_it_is_fetched_once_for_all_and_again_if_damaged(host, tmp_path):
    with ThreadPoolExecutor(3) as pool:
        found = list(pool.map(lambda _: pretrained.coco_detector(), range(3)))
    assert host.requests == 1
    np.testing.assert_equal(found[0].weights, found[2].weights)
    [path] = cached(tmp_path)
    path.write_bytes(path.read_bytes()[:-8] + bytes(8))
    np.testing.assert_equal(pretrained.coco_detector().weights, found[0].weights)
    assert host.requests == 2


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ({"spoil": lambda content: content[:-4] + bytes(4)}, "hash"),
        ({"spoil": lambda content: content[:1000]}, "hash"),
        ({"status": 404}, "404"),
    ],
)
def test_a_bad_download_is_refused_and_leaves_nothing(fault, cause, host, tmp_path):
    vars(host).update(fault)
    with pytest.raises(OSError, match=f"could not download .*{cause}.*try again"):
        pretrained.coco_detector()
    assert cached(tmp_path) == []


def test_without_pytorch_nothing_is_fetched(host, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(ValueError, match="`torch` extra"):
        pretrained.coco_detector()
    assert host.requests == 0


def test_cocos_classes_keep_their_weights_and_a_file_of_that_name_is_reached(
    host, finished_run, tmp_path, monkeypatch
):
    coco = document(2)
    coco["categories"] = [{"id": 3, "name": "Traffic_Light"}, {"id": 5, "name": "12"}]
    command = ["train", "--data", write_coco(tmp_path / "data", coco), "--steps", 1, "--no-eval"]
    command += ["--set", "train.learning_rate=0"]
    monkeypatch.chdir(tmp_path)
    Path("coco").write_bytes((finished_run / "best.ckpt").read_bytes())
    assert frcnn(*command, "--init", "./coco", "--out", "own") == 0
    assert (host.requests, Checkpoint.load("own/last.ckpt").config.model.width) == (0, 16)

    assert frcnn(*command, "--init", "coco", "--out", "run") == 0
    tuned, theirs = (
        Checkpoint.load("run/last.ckpt"),
        ARRAYS["roi_heads.box_predictor.cls_score.bias"],
    )
    biases = dict(zip([None, *tuned.classes], tuned.weights["head.score.bias"]))
    assert biases == {None: theirs[0], "Traffic_Light": theirs[10], "12": 0}
    usual = preset(BUDGETS["CPU"].preset)
    assert tuned.config.model.roi_samples == usual.model.roi_samples
    assert max(tuned.config.data.size) < 1.2 * max(usual.data.size)

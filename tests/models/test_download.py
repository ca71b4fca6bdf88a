"""Fetching ImageNet weights, from a stand-in for the hub on this machine."""

import re
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
from huggingface_hub import constants

from frcnn.models.weights import _download

CONTENT = bytes(range(256)) * 40


class Hub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.server.paths.append(self.path)
        self.send_response(200)
        self.send_header("X-Repo-Commit", self.path.split("/")[-2])
        self.send_header("ETag", '"abc"')
        self.send_header("Content-Length", str(len(CONTENT)))
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.wfile.write(CONTENT[:100] if self.server.drops else CONTENT)

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with HTTPServer(("127.0.0.1", 0), Hub) as server:
        server.paths, server.drops = [], True
        url = f"http://127.0.0.1:{server.server_port}"
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, url)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "ENDPOINT", url)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setattr(time, "sleep", lambda _: None)
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def test_a_dropped_download_is_explained_and_can_be_repeated(hub):
    with pytest.raises(OSError, match=r"could not download timm/resnet18\.tv_in1k .* try again"):
        _download("imagenet", 18, 64)
    hub.drops = False
    assert Path(_download("imagenet", 18, 64)).read_bytes() == CONTENT
    [path] = {path for path in hub.paths if "safetensors" in path}
    assert re.fullmatch(r"/timm/resnet18\.tv_in1k/resolve/[0-9a-f]{40}/model\.safetensors", path)

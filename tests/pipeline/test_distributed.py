import os
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from mindspore import communication
from support.pipeline import frcnn, read

from frcnn import models
from frcnn.checkpoint import Checkpoint
from frcnn.data import open_dataset
from frcnn.data.loader import training_batch
from frcnn.distributed import Group
from frcnn.ops import backend
from frcnn.training.step import Trainer

MSRUN = (sys.executable, "-c", "from mindspore.parallel.cluster.run import main; main()")
# Runs the command line, then leaves this rank's weights and the pictures that it scored.
WORKER = """
import os, sys
import numpy as np
from frcnn import Detector, models
from frcnn.cli import main
from frcnn.training.validation import History

# Only the leading rank has scores, so only it learns that the run has stalled.
History.has_stalled = lambda self, patience: len(self.records) == 2
calls, detect = [], Detector.detect
Detector.detect = lambda self, *a, **k: (calls.append(self) or x for x in detect(self, *a, **k))
status = main(sys.argv[1:])
np.savez(f"rank{os.environ['RANK_ID']}.npz", scored=len(calls), **models.state(calls[-1].model))
sys.exit(status)
"""


def test_two_workers_train_one_model_and_score_each_picture_once(shapes, tiny_options, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    (tmp_path / "worker.py").write_text(WORKER)
    cluster = ["--worker_num=2", "--local_worker_num=2", "--join=True", "--cluster_time_out=120"]
    cluster += ["--master_addr=127.0.0.1", f"--master_port={port}"]
    command = ["python", "-m", "worker", "train", *tiny_options, "--out", "run"]
    command += ["--set", "train.validate_steps=2"]
    # msrun starts whichever `python` comes first on the path.
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    subprocess.run([*MSRUN, *cluster, *command], cwd=tmp_path, env=env, check=True, timeout=600)

    saved = Checkpoint.load(tmp_path / "run" / "last.ckpt")
    ranks = [dict(np.load(tmp_path / f"rank{rank}.npz")) for rank in (0, 1)]
    assert [rank.pop("scored") for rank in ranks] == [2 * 3, 2 * 2]
    assert saved.progress["step"] == 4
    assert Checkpoint.load(tmp_path / "run" / "best.ckpt").progress["step"] in (2, 4)
    np.testing.assert_equal(ranks, [saved.weights] * 2)

    alone = ["--results", tmp_path / "results.json", "--scores", tmp_path / "scores.json"]
    assert frcnn("eval", "--data", shapes, "--checkpoint", tmp_path / "run/last.ckpt", *alone) == 0
    assert {entry["image_id"] for entry in read(tmp_path / "results.json")} == {1, 2, 3, 4, 5}
    for name in ("results.json", "scores.json"):
        assert read(tmp_path / "run" / name) == read(tmp_path / name)

    # The first step's gradient was the mean of both ranks' own.
    trainer = Trainer(models.FasterRCNN(saved.config.model, 3, seed=0), saved.config)
    batches = [training_batch(open_dataset(shapes), saved.config, 0, rank, 2) for rank in (0, 1)]
    first, second = (
        np.concatenate([tensor.asnumpy().ravel() for tensor in trainer.gradients(batch).scaled])
        for batch in batches
    )
    log = np.genfromtxt(tmp_path / "run" / "metrics.csv", delimiter=",", names=True)
    np.testing.assert_allclose(log["gradient_norm"][0], np.linalg.norm(first + second) / 2, 1e-3)


MPIRUN = {"OMPI_COMM_WORLD_SIZE": "4", "OMPI_COMM_WORLD_RANK": "3"}
RANK_TABLE = {"RANK_TABLE_FILE": "hccl.json", "RANK_ID": "3", "RANK_SIZE": "4"}


def join(monkeypatch, device, variables, size=4):
    """With a communication library that makes this rank 3 of `size`."""
    monkeypatch.setattr(os, "environ", variables)
    monkeypatch.setattr(backend, "device", lambda: device)
    for name, result in {"init": None, "get_rank": 3, "get_group_size": size}.items():
        monkeypatch.setattr(communication, name, lambda result=result: result)
    try:
        return Group.join()
    finally:
        monkeypatch.undo()


@pytest.mark.parametrize(
    ("device", "variables", "expected"),
    [
        ("GPU", MPIRUN, Group(3, 4)),
        ("Ascend", {"PMI_SIZE": "4"}, Group(3, 4)),
        ("Ascend", RANK_TABLE, Group(3, 4)),
        ("Ascend", RANK_TABLE | {"RANK_SIZE": "1"}, Group()),
        ("CPU", {"OMPI_COMM_WORLD_SIZE": "1"}, Group()),
    ],
)
def test_other_launchers_ranks_are_joined(monkeypatch, device, variables, expected):
    assert join(monkeypatch, device, variables) == expected


@pytest.mark.parametrize(
    ("device", "variables"), [("CPU", MPIRUN), ("GPU", RANK_TABLE), ("GPU", {"PMI_SIZE": "4"})]
)
def test_ranks_that_cannot_join_do_not_go_on_alone(monkeypatch, device, variables):
    with pytest.raises(ValueError, match=r"cannot join the ranks that .* msrun"):
        join(monkeypatch, device, variables, size=1)

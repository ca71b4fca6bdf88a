import pytest
from support.ops import PRIMITIVES, STAGES

from frcnn import kernels
from frcnn.check import report
from frcnn.check.trials import trials
from frcnn.cli import main
from frcnn.ops.backend import BACKENDS


@pytest.fixture(autouse=True)
def brief(monkeypatch):
    monkeypatch.setattr(report, "_SECONDS", 0)


def test_every_op_is_reported_right(capsys):
    assert main(["check"]) == 0
    rows = {line.split()[0]: line.split() for line in capsys.readouterr().out.splitlines() if line}
    for op in (*PRIMITIVES, *STAGES, "roi_align_backward"):
        assert rows[op][-6:-4] == ["native", "yes"]
    compared = {op for op, row in rows.items() if row[-1].endswith("×")}
    assert compared == {*BACKENDS["stock"].functions, "roi_align_backward"}


def test_a_wrong_kernel_is_named_and_fails_the_command(capsys, monkeypatch):
    right = kernels.check_valid
    monkeypatch.setattr(kernels, "check_valid", lambda *args: ~right(*args))
    monkeypatch.setattr(report, "trials", lambda: [t for t in trials() if t[1].op == "check_valid"])
    assert main(["check"]) == 1
    assert f"check_valid ({kernels.cpu_target()}): 245520 values differ" in capsys.readouterr().out

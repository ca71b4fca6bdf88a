"""`frcnn.patch`, `frcnn run`, and the import spellings of the swap."""

import os
import sys
from importlib import import_module
from itertools import permutations
from types import ModuleType

import mindspore as ms
import numpy as np
import pytest
from support.scripts import run_script
from support.tensors import Apply

import frcnn
from frcnn import kernels, ops
from frcnn.cli import main
from frcnn.ops.dropin import DROP_INS

BOXES = ms.Tensor([[0, 0, 300, 300], [0, 0, 300, 310]], ms.float16)  # Stock's IoU of these is NaN.
SPELLINGS = [
    ("mindspore.ops", "IOU"),
    ("mindspore.ops", "iou"),
    ("mindspore.ops.operations", "ROIAlign"),
    ("mindspore.ops.operations.math_ops", "NMSWithMask"),
    ("mindspore.ops.functional", "bounding_box_decode"),
    ("mindspore.ops.function", "choice_with_mask"),
]


def found():
    return [getattr(import_module(module), name) for module, name in SPELLINGS]


def test_every_spelling_is_patched_and_restored(monkeypatch):
    model = ModuleType("a_model")
    model.Overlap = stock_iou = ms.ops.IOU
    monkeypatch.setitem(sys.modules, "a_model", model)
    stock = found()
    with frcnn.patch():
        assert found() == [DROP_INS[name] for _, name in SPELLINGS]
        assert model.Overlap is ops.IOU
    assert found() == stock and model.Overlap is stock_iou


@pytest.mark.parametrize("order", list(permutations(range(3))))
def test_patches_are_undone_in_any_order(monkeypatch, order):
    monkeypatch.setattr(kernels, "cpu_targets", lambda: ["avx512"])
    monkeypatch.setattr(os, "environ", {})

    def in_force():
        fused = not hasattr(vars(ms.nn.Conv2d)["construct"], "__code__")
        return ms.ops.IOU is ops.IOU, bool(os.environ), fused

    patches = {number: frcnn.patch(layers=number > 0) for number in range(3)}
    seen, expected = [], []
    for number in order:
        undo = patches.pop(number)
        undo()
        undo()  # A second call takes nothing from the others.
        seen.append(in_force())
        expected.append((bool(patches), bool(patches), any(patches)))
    assert seen == expected


class Model(ms.nn.Cell):
    def __init__(self):
        super().__init__()
        self.iou = ms.ops.operations.IOU()

    def construct(self, boxes):
        return self.iou(boxes, boxes)[0, 0] + ms.ops.iou(boxes, boxes)[1, 1]


def test_a_model_gets_our_answers_until_the_patch_is_undone(mode):
    undo = frcnn.patch()
    try:
        assert Model()(BOXES) == 2
        with ops.backend.use("stock"):  # The baseline still reaches MindSpore's own operator.
            assert Model()(BOXES) == 2
    finally:
        undo()
    assert np.isnan(Model()(BOXES).asnumpy())


@pytest.mark.parametrize("given", [None, "AVX512_CORE"])
def test_convolution_is_steered_unless_the_user_has_chosen(monkeypatch, given):
    monkeypatch.setattr(kernels, "cpu_targets", lambda: ["avx512"])
    monkeypatch.setattr(os, "environ", {"ONEDNN_MAX_CPU_ISA": given} if given else {})
    with frcnn.patch():
        assert os.environ["ONEDNN_MAX_CPU_ISA"] == (given or "AVX2")
    assert os.environ.get("ONEDNN_MAX_CPU_ISA") == given


def test_run_behaves_as_python_does_with_our_ops(tmp_path):
    (tmp_path / "beside.py").write_text("from mindspore.ops.operations import IOU")
    source = """
        import sys
        assert __name__ == "__main__" and "mindspore" not in sys.modules
        from beside import IOU
        raise ValueError(IOU.__module__, sys.argv[1:])
    """
    before = ("-m", "frcnn", "run")
    errors = run_script(tmp_path, source, "--help", "a b", "--", "-x", before=before, status=1)
    assert "Traceback" in errors
    assert "ValueError: ('frcnn.ops.dropin', ['--help', 'a b', '--', '-x'])" in errors


def test_run_takes_a_script_that_imports_frcnn_first(tmp_path):
    source = """
        from frcnn import ops
        import mindspore, sys
        sys.exit(7 * (mindspore.ops.IOU is ops.IOU is not ops.stock.IOU))
    """
    run_script(tmp_path, source, before=("-m", "frcnn", "run"), status=7)


def test_run_names_a_missing_script(capsys):
    assert main(["run", "absent.py"]) == 1
    assert "there is no script absent.py" in capsys.readouterr().err


def test_operations_and_functional_are_modules():
    import frcnn.ops.operations as P
    from frcnn.ops.functional import depend, iou

    assert (P.IOU, P.Add, iou, depend) == (ops.IOU, ms.ops.Add, ops.iou, ms.ops.functional.depend)


def test_hints_names_and_the_aligned_end_mode(mode):
    pool = ops.ROIAlign(2, 2, 0.5, 2, 2).shard(((1, 1, 1, 1), (1, 1))).recompute()
    assert pool.name == "ROIAlign"
    features, rois = np.arange(36, dtype="f4").reshape(1, 1, 6, 6), np.float32([[0, 2, 2, 7, 9]])
    got = Apply(pool)(ms.Tensor(features), ms.Tensor(rois)).asnumpy()
    np.testing.assert_array_equal(got, kernels.roi_align(features, rois, 2, spatial_scale=0.5))


def test_vmap_of_random_choice_draws_for_each_item(mode):
    masks = np.tile(np.random.default_rng(0).random((20, 30)) < 0.5, (3, 1, 1))
    masks[2] = ~masks[2]
    draw = ms.vmap(Apply(ops.RandomChoiceWithMask(8, 1, 2)))
    indices, valid = (x.asnumpy() for x in draw(ms.Tensor(masks)))
    assert valid.all() and all(mask[tuple(own.T)].all() for mask, own in zip(masks, indices))
    assert indices.shape == (3, 8, 2) and not np.array_equal(indices[0], indices[1])

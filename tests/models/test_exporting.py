"""Exported graphs hold standard operators, and give what our kernels give."""

import mindspore as ms
import numpy as np
from support.cases import CASES, assert_agrees
from support.models import batch, detect, tiny
from support.tensors import Apply, Flat, compile_a_sum_in_place, in_mode, to_arrays, to_tensors


def exported(model, tensors, folder):
    with in_mode("graph"):
        level = ms.get_context("jit_syntax_level")
        try:
            ms.export(model, *tensors, file_name=str(folder / "model"), file_format="MINDIR")
        finally:
            ms.set_context(jit_syntax_level=level)
        assert b"libfrcnn" not in (folder / "model.mindir").read_bytes()
        return to_arrays(ms.nn.GraphCell(ms.load(str(folder / "model.mindir")))(*tensors))


def test_the_detector_with_native_layers(tmp_path, monkeypatch):
    monkeypatch.setenv("ONEDNN_MAX_CPU_ISA", "AVX2")
    compile_a_sum_in_place()
    model, arrays = tiny(2, test_proposals=12, max_detections=5), batch(64, 64)
    expected = detect(model, arrays)
    assert expected[2].all()
    for got, wanted in zip(
        exported(model, to_tensors(arrays[:2]), tmp_path), expected, strict=True
    ):
        np.testing.assert_allclose(got, wanted, atol=0.01)


def test_a_seed_gives_the_sample_of_the_cpu(tmp_path):
    call = CASES["random_choice-(3,999)-0.4-64-True"]()
    flat = Flat(call)

    def sample(mask, seed):
        return flat.run((mask, seed))

    assert_agrees(exported(Apply(sample), flat.tensors, tmp_path), call)

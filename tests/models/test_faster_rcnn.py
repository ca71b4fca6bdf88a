import itertools
import subprocess
import sys

import mindspore as ms
import numpy as np
import pytest
from support.models import batch, detect, losses_and_gradients, tiny, worst_error
from support.tensors import compile_a_sum_in_place, in_mode
from support.torchvision_twin import unmatched

from frcnn.models import ModelConfig, load_state, state
from frcnn.models.box_head import BoxHead
from frcnn.models.losses import box_loss, objectness_loss
from frcnn.ops import backend

REFINED = {"shared_box": True, "refinements": 1}


@pytest.fixture(scope="module")
def model():
    return tiny()


def assert_same_results(one, other, tolerance=2e-3):
    (losses, gradients), found = one
    (other_losses, other_gradients), other_found = other
    np.testing.assert_allclose(losses, other_losses, rtol=1e-4)
    assert worst_error(gradients, other_gradients) < tolerance
    for ours, theirs in zip(zip(*found[:3]), zip(*other_found[:3])):
        assert unmatched(ours, theirs) <= 2  # Near ties may change places, also at the last one.


def results(model):
    return losses_and_gradients(model, batch()), detect(model, batch())


@pytest.mark.parametrize("changes", [{}, {"pool_padding": 1, "depth": 50, "width": 4, **REFINED}])
def test_the_accelerators_layers_and_stages_give_the_same_results(changes):
    with backend.use("composed"):
        theirs = results(tiny(native=False, **changes))
    assert_same_results(results(tiny(**changes)), theirs)


@pytest.mark.parametrize("changes", [{}, REFINED])
def test_graph_mode_gives_the_same_results(changes):
    compile_a_sum_in_place()
    with in_mode("graph"):
        compiled = results(tiny(**changes))
    assert_same_results(results(tiny(**changes)), compiled, 1e-5)


def halving_widths(refinements, **settings):
    """A model whose head halves the width of every box, and finds all classes as likely."""
    model = tiny(shared_box=True, refinements=refinements, offset=0, **settings)
    weights = state(model)
    for name in ("box.weight", "score.weight", "score.bias"):
        weights[f"head.{name}"][:] = 0
    weights["head.box.bias"][:] = 0, 0, np.log(0.5) / 0.2, 0
    load_state(model, weights)
    return model


@pytest.mark.parametrize("refinements", [0, 1, 2])
def test_each_pass_moves_the_shared_box_again(refinements):
    model = halving_widths(refinements, test_proposals=1, score_threshold=0.0)
    boxes, _, labels, proposals, _ = detect(model, batch())
    assert np.sort(labels[:, :3]).tolist() == [[1, 2, 3]] * 2
    widths, first = (x[:, :3, 2] - x[:, :3, 0] for x in (boxes, proposals))
    np.testing.assert_allclose(widths / first, 0.5 ** (1 + refinements), rtol=1e-3)


@pytest.mark.parametrize("refinements", [0, 1, 2])
def test_each_pass_learns_from_the_boxes_of_the_last(refinements, monkeypatch):
    model, sample, passes = halving_widths(refinements), BoxHead.sample, []

    def watched(head, boxes, valid, *others):
        rois, labels, targets = sample(head, boxes, valid, *others)
        passes.append((boxes[valid], rois[labels >= 0]))
        return rois, labels, targets

    monkeypatch.setattr(BoxHead, "sample", watched)
    losses, _ = losses_and_gradients(model, batch())
    assert losses[2] == pytest.approx((1 + refinements) * np.log(4))
    for (_, last), (given, _) in itertools.pairwise(passes):
        np.testing.assert_allclose(
            given[:, 2] - given[:, 0], (last[:, 2] - last[:, 0]) / 2, atol=1e-3
        )


def test_every_class_teaches_the_shared_box():
    model, (images, sizes, boxes, labels, seed) = tiny(shared_box=True), batch()
    one, other = (
        losses_and_gradients(model, (images, sizes, boxes, labels.clip(0, most), seed))[1]
        for most in (1, 3)
    )
    assert one["head.box.bias"].shape == (4,) and one["head.box.bias"].any()
    np.testing.assert_array_equal(one["head.box.bias"], other["head.box.bias"])


@pytest.mark.parametrize(("precision", "native"), [("bfloat16", True), ("float16", False)])
def test_mixed_precision_is_close_and_keeps_float32_weights(model, precision, native):
    exact, exact_gradients = losses_and_gradients(model, batch())
    losses, gradients = losses_and_gradients(tiny(precision=precision, native=native), batch())
    np.testing.assert_allclose(losses[:2], exact[:2], rtol=0.02)
    assert {g.dtype for g in gradients.values()} == {np.dtype("float32")}
    name = "rpn.hidden.weight"
    assert worst_error({name: gradients[name]}, {name: exact_gradients[name]}) < 0.1


def test_rpn_windows_give_the_losses_and_gradients_of_the_whole_maps(model):
    rpn, rng = model.rpn, np.random.default_rng(0)
    shapes = [(16, 24), (8, 12), (4, 6), (2, 3), (1, 2)]
    levels = [ms.Tensor(rng.normal(size=(2, *shape, 16)), ms.float32) for shape in shapes]
    count = 3 * sum(rows * columns for rows, columns in shapes)  # all, so every border is met
    indices = ms.Tensor(np.int32([np.arange(count)] * 2))
    labels = ms.Tensor(rng.integers(-1, 2, (2, count), np.int32))
    targets = ms.Tensor(rng.normal(size=(2, count, 4)), ms.float32)

    def by_windows(*levels):
        return sum(rpn.losses(list(levels), 64, 96, indices, labels, targets))

    def by_maps(*levels):
        logits, deltas = (
            ms.ops.cat([x.reshape(2, -1) for x in xs], 1) for xs in zip(*map(rpn, levels))
        )
        flat, first = labels.reshape(-1), 0 * labels.reshape(-1)
        boxes = box_loss(deltas.reshape(-1, 4), first, targets.reshape(-1, 4), flat, 1 / 9)
        return objectness_loss(logits.reshape(-1, 1), first, flat) + boxes

    def run(loss):
        value, grads = ms.value_and_grad(loss, (0, 1, 2, 3, 4), rpn.trainable_params())(*levels)
        return {i: x.asnumpy() for i, x in enumerate((value, *grads[0], *grads[1]))}

    assert worst_error(run(by_windows), run(by_maps)) < 1e-5


@pytest.mark.parametrize("count", [0, 2])
def test_pictures_without_objects_train(model, count):
    images, sizes, boxes, labels, seed = batch()
    empty = (images, sizes, boxes[:, :count], 0 * labels[:, :count], seed)
    losses, gradients = losses_and_gradients(model, empty)
    assert (losses[[1, 3]] == 0).all()
    assert (losses[[0, 2]] > 0).all()
    assert all(np.isfinite(g).all() for g in gradients.values())


def test_sampling_follows_from_the_seed(model):
    first, again, other = (
        losses_and_gradients(model, (*batch()[:4], np.int32([0, step]))) for step in (1, 1, 2)
    )
    assert worst_error(first[1], again[1]) == 0
    assert (first[0] != other[0]).any()


@pytest.mark.parametrize("size", [(32, 32), (160, 64)])
def test_any_size_and_padding_pixels_do_not_count(model, size):
    images, sizes = batch(*size)[:2]
    found = detect(model, (images, sizes))
    images[1, int(sizes[1, 0]) :] = images[1, :, int(sizes[1, 1]) :] = 7
    for a, b in zip(found, detect(model, (images.astype(np.float32), sizes))):
        np.testing.assert_array_equal(a, b)
    boxes, _, labels, _, _ = found
    assert (labels > 0).any(1).all()
    assert (boxes >= 0).all()
    assert (boxes[..., 2:] <= sizes[:, None, ::-1]).all()


def test_frozen_parts_leave_the_other_gradients_as_they_were(model):
    _, gradients = losses_and_gradients(tiny(frozen_stages=2, train_norm=False), batch())
    assert "backbone.stages.1.0.shortcut.weight" in gradients
    assert not any(part in name for name in gradients for part in ("stem", "stages.0", "norm"))
    _, all_gradients = losses_and_gradients(model, batch())
    assert worst_error(gradients, {name: all_gradients[name] for name in gradients}) == 0


def test_first_weights_follow_from_the_seed(model):
    assert worst_error(state(tiny(seed=0)), state(model)) == 0
    assert worst_error(state(tiny(seed=1)), state(model)) > 1


def test_nan_weights_give_no_detections_and_nan_losses():
    model = tiny()
    load_state(model, {name: np.full_like(x, np.nan) for name, x in state(model).items()})
    assert not detect(model, batch())[2].any()
    assert np.isnan(losses_and_gradients(model, batch())[0].sum())


@pytest.mark.parametrize("shape", [(1, 3, 64, 64), (1, 64, 70, 3), (64, 64, 3), (0, 64, 64, 3)])
def test_misshapen_images_are_refused(model, shape):
    with pytest.raises(ValueError, match=r"images must be \(B, H, W, 3\)"):
        detect(model, (np.zeros(shape, np.uint8), np.float32([[64, 64]])))


def test_labels_past_the_classes_are_refused(model):
    images, sizes, boxes, labels, seed = batch()
    with pytest.raises(ValueError, match="gt_labels must be at most 3, got 4"):
        model.losses(*map(ms.Tensor, (images, sizes, boxes, labels + 1, seed)))


@pytest.mark.parametrize(
    "change",
    [
        {"depth": 49},
        {"precision": "half"},
        {"width": 0},
        {"anchor_scales": ()},
        {"rpn_beta": float("nan")},
        {"detection_iou": 1.5},
        {"roi_max_positive": 513},
        {"refinements": 1},
        {"background_box": True, "shared_box": True},
    ],
)
def test_bad_settings_are_named(change):
    with pytest.raises(ValueError, match=f"^{next(iter(change))} must be"):
        ModelConfig(**change)


def test_the_config_does_not_load_mindspore(tmp_path):
    code = "import sys; from frcnn.models import ModelConfig; sys.exit('mindspore' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], cwd=tmp_path).returncode == 0


@pytest.mark.parametrize("stride_first", [False, True])
def test_a_v1_bottleneck_sees_only_every_second_cell(stride_first):
    block = tiny(depth=50, width=4, stride_first=stride_first).backbone.stages[1][0]
    maps = np.random.default_rng(0).random((2, 8, 8, 16), np.float32)
    maps[1, ::2, ::2] = maps[0, ::2, ::2]
    first, second = block(ms.Tensor(maps)).asnumpy()
    assert np.allclose(first, second, atol=1e-5) == stride_first

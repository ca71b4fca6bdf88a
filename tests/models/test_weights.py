import numpy as np
import pytest
from safetensors.numpy import save_file
from support.foreign import torchvision_arrays
from support.models import tiny, worst_error

from frcnn.models import load_backbone, load_state, state


@pytest.fixture(scope="module")
def arrays():
    return state(tiny(seed=1))


@pytest.mark.parametrize("native", [True, False])
def test_state_round_trips_exactly_as_copies(arrays, native):
    model, given = tiny(native=native), {name: x.copy() for name, x in arrays.items()}
    load_state(model, given)
    for array in (*given.values(), *state(model).values()):
        array += 1
    assert worst_error(state(model), arrays) == 0


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"rpn.box.bias": None}, "parameter rpn.box.bias is missing"),
        ({"rpn.box.bias": np.ones(3)}, r"rpn.box.bias has shape \(3,\), but \(12,\) is needed"),
        ({"mask.weight": np.ones(3)}, "parameter mask.weight has no place"),
    ],
)
def test_a_bad_array_is_named_and_nothing_is_loaded(arrays, change, message):
    model = tiny()
    before = state(model)
    with pytest.raises(ValueError, match=message):
        load_state(model, {name: x for name, x in (arrays | change).items() if x is not None})
    assert worst_error(state(model), before) == 0


def test_other_classes_keep_their_own_last_layers(arrays):
    model = tiny(7)
    own = {
        name: x for name, x in state(model).items() if "head.score" in name or "head.box" in name
    }
    load_state(model, arrays, skip_classes=True)
    assert worst_error(state(model), arrays | own) == 0


def test_backbone_from_a_classifier(tmp_path):
    detector = torchvision_arrays()
    resnet = {k.removeprefix("backbone.body."): v for k, v in detector.items() if "body" in k}
    save_file(resnet | {"fc.weight": np.ones((9, 32))}, tmp_path / "resnet.safetensors")
    model = tiny(width=4)
    load_backbone(model, tmp_path / "resnet.safetensors")
    loaded = state(model)["backbone.stages.2.0.shortcut.norm.variance"]
    np.testing.assert_array_equal(loaded, resnet["layer3.0.downsample.1.running_var"])
    with pytest.raises(ValueError, match=r"layer1\.1\.conv1\.weight is missing"):
        load_backbone(tiny(width=4, depth=18), tmp_path / "resnet.safetensors")


def test_imagenet_needs_a_standard_resnet():
    with pytest.raises(ValueError, match="no imagenet backbone of depth 10 and width 16"):
        load_backbone(tiny(), "imagenet")

"""A model's weights as NumPy arrays, with the same names and shapes on every device."""

import os
from collections.abc import Mapping

import numpy as np
from mindspore import Parameter, Tensor, ops

from frcnn.models import foreign
from frcnn.models.arrays import read_arrays, refuse_unknown, take
from frcnn.models.faster_rcnn import FasterRCNN
from frcnn.models.layers import Convolution
from frcnn.models.packed import PackedLayer

# The repository on Hugging Face of each source and depth, and its commit, so that a run starts
# from the same weights in any year.
_PUBLISHED = {
    ("imagenet", 18): ("timm/resnet18.tv_in1k", "bbd144b3e5565108aad885f145491d11bc6ce807"),
    ("imagenet", 34): ("timm/resnet34.tv_in1k", "1b7b21cca82ff974d341713f777bf740c2db38c4"),
    ("imagenet", 50): ("timm/resnet50.tv_in1k", "78f3ecfdb38e06d9b8397f662e7ab8fee96026fa"),
    ("imagenet", 101): ("timm/resnet101.tv_in1k", None),
    ("imagenet", 152): ("timm/resnet152.tv_in1k", None),
    ("detr", 50): ("facebook/detr-resnet-50", "1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b"),
}


def state(model: FasterRCNN) -> dict[str, np.ndarray]:
    """Copies of all parameters, by name."""
    return to_saved(model, {p.name: p.asnumpy() for p in model.get_parameters()})


def shapes(model: FasterRCNN, prefix: str = "") -> dict[str, tuple[int, ...]]:
    """The saved shapes of the parameters whose names start with `prefix`."""
    found = {p.name: tuple(p.shape) for p in model.get_parameters()}
    found |= {name: layer.saved_shape for name, layer in _layers(model).items()}
    return {name: shape for name, shape in found.items() if name.startswith(prefix)}


def to_saved(model: FasterRCNN, arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Copies in a checkpoint's layout, of arrays that are laid out as the named parameters."""
    layers = _layers(model)
    return {n: (layers[n].to_saved(x) if n in layers else x).copy() for n, x in arrays.items()}


def to_device(model: FasterRCNN, arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The reverse of `to_saved`, in float32."""
    layers = _layers(model)
    copies = ((name, np.array(x, np.float32, order="C")) for name, x in arrays.items())
    return {name: layers[name].to_device(x) if name in layers else x for name, x in copies}


def _layers(model: FasterRCNN) -> dict[str, Convolution]:
    """By the names of their weights."""
    return {c.weight.name: c for _, c in model.cells_and_names() if isinstance(c, Convolution)}


def load_state(
    model: FasterRCNN, arrays: Mapping[str, np.ndarray], *, skip_classes: bool = False
) -> None:
    """Sets all parameters, or none if an array is missing, misshapen or unknown.

    Args:
        skip_classes: leaves the layers that depend on the classes as they are.
    """
    wanted = shapes(model)
    refuse_unknown(arrays.keys() - wanted.keys())
    if skip_classes:
        layers = ("head.score.",) if model.config.shared_box else ("head.score.", "head.box.")
        wanted = {name: shape for name, shape in wanted.items() if not name.startswith(layers)}
    _assign(model, {name: take(arrays, name, shape) for name, shape in wanted.items()})


def load_backbone(model: FasterRCNN, source: str | os.PathLike[str]) -> None:
    """Sets the backbone from a pretrained ResNet.

    Args:
        source: "imagenet" for torchvision's weights or "detr" for those that DETR went on to train
            on COCO, both from Hugging Face. Or a file with the names of torchvision or timm
            (.safetensors, .pth) or of the MindSpore model zoo (.ckpt).
    """
    if source in ("imagenet", "detr"):
        source = _download(str(source), model.config.depth, model.config.width)
    _assign(model, foreign.backbone_state(read_arrays(source), shapes(model, "backbone.")))


def _download(source: str, depth: int, width: int) -> str:
    from huggingface_hub import hf_hub_download

    if (source, depth) not in _PUBLISHED or width != 64:
        raise ValueError(f"there is no {source} backbone of depth {depth} and width {width}")
    repository, revision = _PUBLISHED[source, depth]
    try:
        return hf_hub_download(repository, "model.safetensors", revision=revision)
    except Exception as error:  # Its HTTP library's errors share no other base, and vary with it.
        raise OSError(
            f"could not download {repository} from Hugging Face; try again, "
            f"or give the path of its model.safetensors instead ({error})"
        ) from error


def folded_copy(model: FasterRCNN) -> FasterRCNN:
    """A model for prediction alone, which has no norm to fold and no weight to cast."""
    arrays = {name: x for name, x in state(model).items() if ".norm." not in name}
    for name, layer in _layers(model).items():
        scale, arrays[name.removesuffix("weight") + "bias"] = layer.folded()
        arrays[name] *= scale
    copy = FasterRCNN(model.config, model.num_classes, None, native=model.native, folded=True)
    load_state(copy, arrays)
    for layer in _layers(copy).values():
        layer.cast_weights()
    return copy


def pack(model: FasterRCNN) -> None:
    """Lets a CPU model predict with packed copies of its weights. It then misses any change."""
    finals = (model.rpn.score, model.rpn.box, model.head.score, model.head.box)
    for layer in _layers(model).values():
        layer.packed = PackedLayer(
            layer.weight.asnumpy().reshape(layer.kernel_shape),
            *layer.folded(),
            fast=model.config.precision == "fast",
            final=layer in finals,
            stride=layer.stride,
            padding=layer.padding,
            relu=layer.relu,
        )


def unpack(model: FasterRCNN) -> None:
    for layer in _layers(model).values():
        layer.packed = None


def overwrite(parameter: Parameter, values: np.ndarray) -> None:
    """Writes in place. A graph that `jit` has compiled would not see what `set_data` gives."""
    on_host = parameter.device.startswith("CPU")
    # There its array is its own memory, unless the optimiser has made it a view.
    if on_host and np.may_share_memory(own := parameter.asnumpy(), parameter.asnumpy()):
        own[...] = values
        return
    try:
        ops.assign(parameter, Tensor.from_numpy(values))
    except RuntimeError:  # It refuses a view, which only a step that is not compiled makes.
        parameter.set_data(Tensor.from_numpy(values))


def _assign(model: FasterRCNN, arrays: Mapping[str, np.ndarray]) -> None:
    parameters = model.parameters_dict()
    for name, array in to_device(model, arrays).items():
        overwrite(parameters[name], array)

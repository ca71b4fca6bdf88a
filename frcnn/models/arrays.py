"""Reading other libraries' weight files, and checking named arrays."""

import argparse
import os
import pickle
from collections.abc import Collection, Mapping
from pathlib import Path
from types import ModuleType

import mindspore as ms
import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file

Arrays = Mapping[str, np.ndarray]

#: Where training scripts put the weights, beside the optimiser's state.
_WEIGHT_KEYS = ("model", "state_dict", "model_state_dict", "model_state", "net")


def read_arrays(path: str | os.PathLike[str], library: str | None = None) -> dict[str, np.ndarray]:
    """Reads safetensors, or the own format of `library`. Nothing in the file is executed.

    Args:
        library: "torchvision" or "mindspore". By default, "mindspore" for a .ckpt file.
    """
    path = Path(path)
    if not path.is_file():
        raise FileNotFoundError(f"there is no weights file {path}")
    if path.suffix == ".safetensors":
        try:
            return load_file(path)
        except (SafetensorError, TypeError) as error:
            raise ValueError(f"cannot read {path} as safetensors: {error}") from None
    if library == "mindspore" or (library is None and path.suffix == ".ckpt"):
        return _read_mindspore(path)
    return _read_torch(path)


def _read_mindspore(path: Path) -> dict[str, np.ndarray]:
    try:
        values = ms.load_checkpoint(str(path))
    except ValueError as error:
        raise ValueError(f"cannot read {path} as a MindSpore checkpoint: {error}") from None
    return {name: value.asnumpy() for name, value in values.items() if isinstance(value, ms.Tensor)}


def import_torch(to_read: object) -> ModuleType:
    advice = f"reading {to_read} needs PyTorch 2.6 or later (the `torch` extra)"
    try:
        import torch
    except ImportError:
        raise ValueError(advice) from None
    if torch.__version__ < "2.6":  # Before that, weights_only could be made to run code.
        raise ValueError(advice)
    return torch


def _read_torch(path: Path) -> dict[str, np.ndarray]:
    torch = import_torch(f"{path}, which is not safetensors,")
    try:
        # torchvision's training script saves its command line as a Namespace, which is plain data.
        with torch.serialization.safe_globals([argparse.Namespace]):
            saved = torch.load(path, map_location="cpu", weights_only=True)
    except (pickle.UnpicklingError, RuntimeError, EOFError, LookupError) as error:
        raise ValueError(
            f"{path} is damaged, is not PyTorch's, or holds Python objects that only running its "
            f"code would rebuild ({type(error).__name__}); save model.state_dict() instead"
        ) from None
    if not isinstance(saved, Mapping):
        raise ValueError(f"{path} holds a {type(saved).__name__}, not a state dict")
    saved = next((saved[k] for k in _WEIGHT_KEYS if isinstance(saved.get(k), Mapping)), saved)
    return {str(k): v.detach().float().numpy() for k, v in saved.items() if torch.is_tensor(v)}


def take(arrays: Arrays, name: str, shape: tuple[int | None, ...]) -> np.ndarray:
    """The array called `name`, which must have that shape. None stands for any length."""
    if name not in arrays:
        raise ValueError(f"parameter {name} is missing")
    found = arrays[name].shape
    if len(found) != len(shape) or any(n not in (None, m) for n, m in zip(shape, found)):
        wanted = str(shape).replace("None", "any")
        raise ValueError(f"parameter {name} has shape {found}, but {wanted} is needed")
    return arrays[name]


def refuse_unknown(names: Collection[str]) -> None:
    if names:
        others = f" (and {len(names) - 1} more)" if len(names) > 1 else ""
        raise ValueError(f"parameter {min(names)}{others} has no place in this model")

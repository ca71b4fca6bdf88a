"""Runs an op on PyTorch or CuPy CUDA arrays: on the caller's stream, and without waiting for it."""

from functools import lru_cache
from math import gcd
from typing import Any

import numpy as np

from frcnn import _native
from frcnn.kernels import cuda_library
from frcnn.kernels.convert import convert
from frcnn.kernels.cuda_arrays import Device, device_of

_SEED_LAST = ("random_choice", "rpn_targets", "sample_rois")
_SHAPES_LAST = ("roi_align_backward", "pyramid_roi_align_backward")  # After two arrays.


class _Plan:
    """All that follows from a call's shapes, types and options, checked by the native core."""

    def __init__(self, op: str, device: Device, specs: Any, options: tuple[Any, ...]) -> None:
        if not cuda_library.has_kernel(op):
            raise TypeError(f"{op} has no CUDA kernel; pass it arrays on the CPU")
        given = [(shape, _real_type(device, dtype)) for shape, dtype in specs]
        kinds, values, self.outputs = _native.plan(op, given, options, True)
        inputs = [(shape, kind) for (shape, _), kind in zip(specs, kinds)]
        self.inputs = [
            (kind, device.dtype(kind), _alignment(shape, device.dtype(kind).itemsize))
            for shape, kind in inputs
            if kind != "other"
        ]
        self.options = np.array(values)
        self.after_inputs = [0] * (len(specs) - len(self.inputs)) + [self.options.ctypes.data]
        self.scratch = (cuda_library.scratch_bytes(op, inputs, values),)
        self.signature = cuda_library.Signature(
            [*inputs, (self.options.shape, "float64"), *self.outputs, (self.scratch, "uint8")]
        )


def _real_type(device: Device, dtype: Any) -> str:
    name = "other" if dtype is None else device.type_name(dtype)
    if name.startswith("complex"):
        raise TypeError(f"inputs must hold real numbers, got {name}")
    return name


def _alignment(shape: tuple[int, ...], itemsize: int) -> int:
    """What custom_ops/aot/cuda asks of an address."""
    return gcd(itemsize * (shape[-1] if len(shape) > 1 else 1), 16)


def _is_plain(value: Any) -> bool:
    if isinstance(value, tuple):
        return all(map(_is_plain, value))
    return isinstance(value, int | float | str | np.number)


@lru_cache(1024)
def _kept_plan(op: str, device: Device, specs: Any, options: tuple[Any, ...]) -> _Plan | None:
    # A tensor among the options can be hashed, and yet change.
    return _Plan(op, device, specs, options) if _is_plain(options) else None


def _plan(op: str, device: Device, specs: Any, options: tuple[Any, ...]) -> _Plan:
    frozen = tuple([tuple(x) if type(x) is list else x for x in options])
    try:
        hash(frozen)
    except TypeError:
        return _Plan(op, device, specs, options)
    return _kept_plan(op, device, specs, frozen) or _Plan(op, device, specs, options)


def _shape(value: Any) -> tuple[int, ...]:
    if isinstance(value, tuple | list) and all(
        isinstance(size, int | np.integer) and size >= 0 for size in value
    ):
        return tuple(value)
    raise ValueError(f"feature_shape must be a shape, got {value!r:.80}")


def _on_device(op: str, inputs: tuple[Any, ...], position: int, device: Device) -> Any:
    """An input that is not the device's own. Only a seed and plain lists, which have none, move."""
    value = inputs[position]
    other = device_of(value)
    if other is None and op in _SEED_LAST and position == len(inputs) - 1:
        return device.words(value)
    name = f"input {position + 1} of {op}"
    if isinstance(value, list | tuple) and not any(map(device_of, value)):
        host = np.asarray(value)
        return device.upload(
            convert(name, host, np.dtype("f8" if host.dtype.kind == "f" else "i8"))
        )
    if isinstance(value, list | tuple):
        raise TypeError(f"{name} is a {type(value).__name__} of CUDA arrays; stack them into one")
    kind = other or f"{type(value).__module__}.{type(value).__name__} on the CPU"
    raise ValueError(f"{name} is a {kind}, but another is a {device}")


def run(op: str, inputs: tuple[Any, ...], options: tuple[Any, ...], device: Device) -> Any:
    """As `dispatch.run`, with outputs of the inputs' kind."""
    count = 2 if op in _SHAPES_LAST else len(inputs)
    with device.selected():
        arrays = [
            x if device_of(x) is device else _on_device(op, inputs, position, device)
            for position, x in enumerate(inputs[:count])
        ]
        specs = [(x.shape, x.dtype) for x in arrays] + [(_shape(x), None) for x in inputs[count:]]
        plan = _plan(op, device, tuple(specs), options)
        addresses = []
        for position, (kind, dtype, alignment) in enumerate(plan.inputs):
            array = arrays[position]
            if not device.usable(array, dtype) or (address := device.address(array)) % alignment:
                arrays[position] = device.copy(array, kind)
                address = device.address(arrays[position])
            addresses.append(address)
        outputs = [device.empty(shape, kind) for shape, kind in plan.outputs]
        addresses += plan.after_inputs
        addresses += map(device.address, outputs)
        # Both libraries reuse freed memory in stream order, so the scratch need not outlive this.
        scratch = device.empty(plan.scratch, "uint8") if plan.scratch[0] else None
        addresses.append(0 if scratch is None else device.address(scratch))
        cuda_library.launch(op, plan.signature, addresses, device.stream())
    return outputs[0] if len(outputs) == 1 else tuple(outputs)

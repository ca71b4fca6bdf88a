"""Layers of a CPU model whose weights will not change, so that they can be packed once."""

from typing import Any

from frcnn import _native, kernels
from frcnn.kernels.packing import pack_weight
from frcnn.spec.conv import Number
from frcnn.spec.kinds import Array

Form = tuple[Number, int]  # and the side of Winograd's tiles, or 0


class PackedLayer:
    """A convolution in the quickest form for each size of map, which is packed on its first use.

    Args:
        weight: (height, width, in, out).
        scale: of each output, from a norm.
        fast: whether it may round to integers, and keep its result in bfloat16.
        final: whether the result is a score or a box, which is never rounded that far.
    """

    def __init__(
        self, weight: Array, scale: Array, bias: Array, *, fast: bool, final: bool, **options: Any
    ) -> None:
        self._weight, self._scale, self._bias = weight, scale, bias
        self._fast, self._final, self._options = fast, final, options
        self._packed: dict[Form, dict[str, Any]] = {}

    def form(self, x: Array) -> Form | None:
        """None where the plain kernel is as quick. The size of the batch has no say."""
        quick = _native.quick_numbers()
        size, _, inputs, outputs = self._weight.shape
        tiled = x.ndim == 4 and size == 3 and self._options["stride"] == 1
        tiled = tiled and inputs % 16 == outputs % 16 == 0
        if self._fast and "int16" in quick:
            if tiled:
                return "int16", _tile(*x.shape[1:3])
            # Narrow layers show the most of any rounding, and wait for memory in any case.
            coarse = "int8" in quick and not self._final and min(inputs, outputs) > 64
            return ("int8" if coarse else "int16"), 0
        if "float32" in quick and not tiled and min(size * size * inputs, outputs) >= 128:
            return "float32", 0
        return None

    def __call__(self, x: Array, form: Form, residual: Array | None, valid: Array | None) -> Array:
        if form not in self._packed:
            packed = pack_weight(self._weight, *form)
            packed["terms"][:, 0, : len(self._scale)] *= self._scale
            self._packed[form] = packed
        out: Array = kernels.convolve_packed(
            x,
            bias=self._bias,
            residual=residual,
            valid=valid,
            bfloat16=form[0] != "float32" and not self._final,
            **self._packed[form],
            **self._options,
        )
        return out


def _tile(height: int, width: int) -> int:
    def cost(tile: int) -> int:  # Reading the weights takes as long as 32 tiles do.
        return (-(-height // tile) * -(-width // tile) + 32) * (tile + 2) ** 2

    return min((4, 6), key=cost)

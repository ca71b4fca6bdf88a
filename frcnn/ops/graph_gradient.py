"""Gives a native op its gradient in a graph."""

from typing import Any

from mindspore import Tensor, nn, ops

from frcnn.ops.custom import Options, call

_SLOTS = 9


class Gradient(nn.Cell):
    """Passes an op's result on, and its gradient back to the op's inputs.

    A subclass adds `gradients(inputs, out, dout)`, with a tensor or None for the first inputs.

    The shape of this class is forced by the gradient of a `jit` function in PyNative mode. There
    `bprop` takes neither *args nor a tuple, so the inputs travel in a fixed number of slots. And it
    may share no function with `construct`, so the op itself runs outside.
    """

    def __init__(self, name: str, options: Options, count: int) -> None:
        super().__init__(auto_prefix=False)
        self.op, self.options, self.count = name, options, count

    def construct(
        self, y: Tensor, a: Any, b: Any, c: Any, d: Any, e: Any, f: Any, g: Any, h: Any, i: Any
    ) -> Tensor:
        return y

    def bprop(
        self,
        y: Tensor,
        a: Any,
        b: Any,
        c: Any,
        d: Any,
        e: Any,
        f: Any,
        g: Any,
        h: Any,
        i: Any,
        out: Tensor,
        dout: Tensor,
    ) -> tuple[Tensor, ...]:
        slots = (a, b, c, d, e, f, g, h, i)
        grads = self.gradients(slots[: self.count], y, dout)
        pairs = zip(slots, grads + (None,) * (_SLOTS - len(grads)))
        return (
            dout,
            *[ops.zeros_like(x) if dx is None else ops.cast(dx, x.dtype) for x, dx in pairs],
        )


def call_with(
    gradient: type[Gradient], name: str, inputs: tuple[Tensor, ...], options: Options
) -> Tensor:
    slots = inputs + (Tensor(0.0),) * (_SLOTS - len(inputs))
    return gradient(name, options, len(inputs))(call(name, inputs, options), *slots)

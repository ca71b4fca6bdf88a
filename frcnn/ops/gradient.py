"""The gradient of native ROIAlign, on one level or a pyramid. RoIs get none."""

from functools import partial

from mindspore import Tensor, nn, ops

from frcnn.ops.custom import GRADIENTS, Options, call


def _feature_gradients(
    name: str, options: Options, inputs: tuple[Tensor, ...], grad: Tensor
) -> tuple[Tensor, ...]:
    features = inputs[:-1]
    # The backward op has the same options but the last, which is the output size.
    grads = call(name + "_backward", (grad, inputs[-1], *features), options[:-1])
    return grads if len(features) > 1 else (grads,)


for _name in ("roi_align", "pyramid_roi_align"):
    GRADIENTS[_name] = partial(_feature_gradients, _name)


class Pooling(nn.Cell):
    """Carries the gradient in graph mode."""

    def __init__(self, name: str, options: Options) -> None:
        super().__init__(auto_prefix=False)
        self.op, self.options = name, options

    def construct(self, features: tuple[Tensor, ...], rois: Tensor) -> Tensor:
        return call(self.op, (*features, rois), self.options)

    def bprop(
        self, features: tuple[Tensor, ...], rois: Tensor, out: Tensor, dout: Tensor
    ) -> tuple[tuple[Tensor, ...], Tensor]:
        grads = _feature_gradients(self.op, self.options, (*features, rois), dout)
        cast = [ops.cast(grad, level.dtype) for grad, level in zip(grads, features)]
        return tuple(cast), ops.zeros_like(rois)

"""The gradient of native ROIAlign, on one level or a pyramid. RoIs get none."""

from functools import partial

from mindspore import Tensor

from frcnn.ops.custom import GRADIENTS, Options, call
from frcnn.ops.graph_gradient import Gradient


def _feature_gradients(
    name: str, options: Options, inputs: tuple[Tensor, ...], grad: Tensor
) -> tuple[Tensor, ...]:
    features = inputs[:-1]
    # The backward op has the same options but the last, which is the output size.
    grads = call(name + "_backward", (grad, inputs[-1], *features), options[:-1])
    return grads if len(features) > 1 else (grads,)


for _name in ("roi_align", "pyramid_roi_align"):
    GRADIENTS[_name] = partial(_feature_gradients, _name)


class Pooling(Gradient):
    def gradients(
        self, inputs: tuple[Tensor, ...], out: Tensor, dout: Tensor
    ) -> tuple[Tensor, ...]:
        return _feature_gradients(self.op, self.options, inputs, dout)

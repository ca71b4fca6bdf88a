"""Cases for the layer in MindSpore's layouts. Sizes lie around a vector, and around a run."""

import numpy as np

from frcnn import reference
from frcnn.check import workloads as w
from support.cases import register, register_options


def layer(rng, shape, outputs, size=(), stride=1, padding=(0, 0, 0, 0), extras=""):
    """`extras` has letters for bias, norm (s), residual, half-size residual, transposed and
    ReLU (u), and capitals for what is channels-last: x, out and residual."""

    def maps(letter, *sizes):
        values = w.normal(rng, *sizes)
        return np.ascontiguousarray(np.moveaxis(values, 1, -1)) if letter in extras else values

    window = (shape[1], *size)
    args = (maps("X", *shape), w.normal(rng, outputs, *window, scale=np.prod(window) ** -0.5))
    if "t" in extras:
        args = (args[0], np.ascontiguousarray(args[1].swapaxes(0, 1)))
    kwargs = {
        "transposed": "t" in extras,
        "stride": stride,
        "padding": padding,
        "relu": "u" in extras,
    }
    kwargs |= {f"{name}_last": name[0].upper() in extras for name in ("x", "out", "residual")}
    if "b" in extras:
        kwargs["bias"] = w.normal(rng, outputs)
    if "s" in extras:
        kwargs["norm"] = (*w.normal(rng, 3, outputs), np.exp(w.normal(rng, outputs, scale=0.3)))
    if "r" in extras or "h" in extras:
        margins = np.reshape(padding, (2, 2)).sum(1)
        sides = [(n + m - k) // stride + 1 for n, m, k in zip(shape[2:], margins, size)]
        sides = [(side + 1) // 2 for side in sides] if "h" in extras else sides
        kwargs["residual"] = maps("R", shape[0], outputs, *sides)
    return args, kwargs


def layer_backward(rng, *variant):
    args, kwargs = layer(rng, *variant)
    out = reference.convolve_nchw(*args, **kwargs)
    return (w.normal(rng, *out.shape), out, *args), kwargs


LAYERS = (
    ((0, 3, 4, 4), 5, (3, 3), 1, (1, 1, 1, 1), "su"),
    ((1, 1, 1, 1), 1, (1, 1), 1, (0, 1, 2, 0)),
    ((2, 3, 14, 18), 20, (7, 7), 2, (2, 3, 2, 3), "bsuO"),
    ((2, 35, 17, 19), 33, (1, 1), 1, (0, 0, 0, 0), "sru"),
    ((2, 17, 7, 9), 32, (1, 3), 1, (0, 0, 1, 1), "bhX"),
    ((1, 32, 8, 11), 16, (3, 3), 2, (1, 1, 1, 1), "ruXR"),
    ((2, 18, 5, 7), 17, (2, 2), 2, (0, 0, 0, 0), "btu"),
    ((2, 3, 4, 2), 5, (3, 3), 3, (0, 0, 0, 0), "tXO"),
    ((37, 50), 19, (), 1, (0, 0, 0, 0), "bru"),
)
# Cubes, which fit in either layout.
EVERYTHING = ((2, 4, 4, 4), 4, (2, 2), 2, (2, 3, 1, 3), "bsruXOR")
register_options("convolve_nchw", layer, EVERYTHING, epsilon=0.3)
register_options(
    "convolve_nchw_backward", layer_backward, EVERYTHING, epsilon=0.3, input_gradient=False
)
SPREAD = ((2, 4, 4, 4), 4, (2, 2), 2, (0, 0, 0, 0), "bt")
register_options("convolve_nchw", layer, SPREAD)
register_options("convolve_nchw_backward", layer_backward, SPREAD)
register("convolve_nchw", layer, *LAYERS)
register("convolve_nchw_backward", layer_backward, *LAYERS)

"""Cases for the channels-last layers. Sizes lie around each point where a kernel changes method."""

import numpy as np

from frcnn import reference
from frcnn.check import workloads as w
from frcnn.kernels.packing import pack_weight
from support.cases import register, register_options


def layer(rng, shape, outputs, size=1, stride=1, padding=0, extras=""):
    """`extras` has letters for norm (s), residual, half-size residual, valid and ReLU (u)."""
    x = w.normal(rng, *shape)
    window = (size, size, shape[-1]) if len(shape) == 4 else shape[1:]
    weight = w.normal(rng, *window, outputs, scale=np.prod(window) ** -0.5)
    args = (x, weight, w.normal(rng, outputs))
    kwargs = {"stride": stride, "padding": padding, "relu": "u" in extras}
    sides = [(side + 2 * padding - size) // stride + 1 for side in shape[1:-1]]
    if "s" in extras:
        kwargs["norm"] = (*w.normal(rng, 2, outputs), np.exp(w.normal(rng, outputs, scale=0.3)))
    if "r" in extras or "h" in extras:
        sides = [(side + 1) // 2 for side in sides] if "h" in extras else sides
        kwargs["residual"] = w.normal(rng, shape[0], *sides, outputs)
    if "v" in extras:
        kwargs["valid"] = rng.random(shape[0]) < 0.6
    return args, kwargs


def layer_backward(rng, *variant):
    args, kwargs = layer(rng, *variant)
    out = reference.convolve(*args, **kwargs)
    return (w.normal(rng, *out.shape), out, *args), kwargs


LAYERS = (
    ((0, 4, 4, 3), 5, 3, 1, 1, "su"),
    ((1, 1, 1, 1), 1),
    ((2, 13, 18, 3), 20, 7, 2, 3, "su"),
    ((1, 9, 7, 40), 70, 1, 1, 0, "sru"),
    ((2, 7, 9, 17), 33, 1, 2, 0, "h"),
    ((1, 8, 11, 144), 48, 3, 2, 1, "su"),
    ((3, 10, 9, 5), 3, 2, 3, 2, "rv"),
    ((1, 41, 40, 8), 12, 1, 1, 0, "h"),  # the weights' gradient in slices
    ((50, 800), 300, 1, 1, 0, "vu"),  # several blocks of depth and of columns
    ((7, 31), 9, 1, 1, 0, "r"),
    ((2, 7, 9, 80), 80, 3, 1, 1, "sru"),  # Winograd on few tiles
    ((2, 33, 62, 16), 32, 3, 1, 1, "sh"),  # and on many
    ((1, 65, 65, 64), 64, 3, 1, 1, "sru"),  # and on tiles of 6×6
)
EVERYTHING = ((3, 6, 5, 3), 4, 3, 2, 1, "srvu")
register_options("convolve", layer, EVERYTHING, epsilon=0.3)
register_options("convolve_backward", layer_backward, EVERYTHING, epsilon=0.3, input_gradient=False)
register("convolve", layer, *LAYERS)
register("convolve_backward", layer_backward, *LAYERS)


def packed(rng, number, tile, *variant):
    (x, weight, bias), kwargs = layer(rng, *variant)
    if "u" in variant[-1]:  # A row with no negative number is rounded in its own way.
        x = np.maximum(x, 0)
    arguments = pack_weight(weight, number, tile)
    return (x, arguments.pop("words"), arguments.pop("terms"), bias), kwargs | arguments


PACKED = (
    (0, (0, 4, 4, 3), 5, 3, 1, 1, "u"),
    (0, (2, 13, 18, 3), 20, 7, 2, 3, ""),
    (0, (1, 9, 7, 70), 81, 1, 1, 0, "ru"),
    (0, (2, 7, 9, 17), 48, 1, 2, 0, "h"),
    (0, (11, 2100), 170, 1, 1, 0, "rv"),  # several parts, and groups of columns
    (4, (2, 7, 9, 16), 48, 3, 1, 1, "ru"),
    (6, (1, 13, 19, 80), 16, 3, 1, 1, "h"),
)
NUMBERS = ("int8", "int16", "float32")
# The transforms would magnify the rounding of int8 too much.
FORMS = [(n, *variant) for n in NUMBERS for variant in PACKED if n != "int8" or not variant[0]]
register("convolve_packed", packed, *FORMS, ("int16", 0, (3, 6, 5, 3), 4, 3, 2, 1, "rvu"))


def pool(rng, shape, size, stride, padding):
    ties = np.round(w.normal(rng, *shape))
    return (ties, size), {"stride": stride, "padding": padding}


def pool_backward(rng, *variant):
    args, kwargs = pool(rng, *variant)
    return (w.normal(rng, *reference.max_pool_nhwc(*args, **kwargs).shape), *args), kwargs


POOLS = (((2, 9, 12, 19), 3, 2, 1), ((1, 8, 6, 32), 3, 2, 0), ((2, 5, 3, 4), 1, 2, 0))
register("max_pool_nhwc", pool, ((0, 2, 2, 2), 2, 1, 0), *POOLS)
register("max_pool_nhwc_backward", pool_backward, *POOLS)


def pictures(rng, dtype):
    sizes = np.float32([[9, 37], [4.5, 17.2], [np.nan, 3], [np.inf, 1e30], [5, -1]])
    images = rng.integers(0, 256, (len(sizes), 9, 37, 3)).astype(dtype)
    return (images, sizes), {"mean": (120, 110, 100), "std": (50, 60, 70)}


register("normalize_images", pictures, ("uint8",), ("float32",))
register_options("normalize_images", pictures, ("uint8",), mean=(1, 2, 3), std=(4, 5, 6))


def values(rng, *shape):
    return (w.normal(rng, *shape),), {}


def step(rng, *shape):
    return (*w.normal(rng, 3, *shape), np.float32([0.1, 0.9, 0.01, 0.5])), {}


def adamw_step(rng, *shape):
    weights, velocity, roots, gradient = w.normal(rng, 4, *shape)
    return (weights, velocity, roots**2, gradient, np.float32([0.1, 0.9, 0.3, 0.5, 0.8, 0.7])), {}


SIZES = ((0,), (1,), (15,), (17,), (3, 5, 67), (70_001,))
register("sum_of_squares", values, *SIZES)
register("sgd_update", step, *SIZES)
register("adamw_update", adamw_step, *SIZES)

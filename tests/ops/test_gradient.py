import mindspore as ms
import numpy as np
import pytest
from mindspore import Tensor, nn
from support.cases import CASES
from support.tensors import Apply, in_mode, to_arrays, to_tensors

from frcnn import ops, reference
from frcnn.check import workloads as w
from frcnn.check.agreement import disagreement
from frcnn.ops import backend


class Weighted(nn.Cell):
    def __init__(self, pool):
        super().__init__()
        self.pool = pool

    def construct(self, features, rois, weights):
        return (self.pool(features, rois) * weights).sum()


def pooling_inputs(count):
    rng = np.random.default_rng(count)
    arrays = w.normal(rng, 2, 6, 24, 40), w.rois(rng, count, 2, (96, 160))
    return to_tensors((*arrays, w.normal(rng, count, 6, 3, 4)))


@pytest.mark.parametrize("preference", ["auto", "stock"])
def test_end_mode_0_has_its_own_gradient(mode, preference):
    """MindSpore's operator returns the gradient of end mode 1 here."""
    features, rois, weights = pooling_inputs(20)
    with backend.use(preference):
        got = ms.grad(Weighted(ops.ROIAlign(3, 4, 0.25, 2, 0)))(features, rois, weights)
    expected = reference.roi_align_backward(
        *to_arrays((weights, rois)), features.shape, spatial_scale=0.25, mode="legacy"
    )
    np.testing.assert_allclose(got.asnumpy(), expected, atol=1e-4)


def test_roi_align_gradient_is_stock(mode):
    models = [Weighted(P.ROIAlign(3, 4, 0.25)) for P in (ops, ms.ops)]
    ours, stock = [to_arrays(ms.grad(model, (0, 1))(*pooling_inputs(20))) for model in models]
    assert disagreement(ours, stock) is None


def test_pynative_gradient_of_a_jit_function():
    def gradient(P):
        @ms.jit
        def loss(features, rois, weights):
            pooled = P.ROIAlign(3, 4, 0.25)(features, rois) + P.ROIAlign(3, 4, 0.125)(
                features, rois
            )
            return (pooled * weights).sum() + P.iou(rois[:, 1:], rois[:, 1:]).sum()

        return ms.grad(loss)(*pooling_inputs(20)).asnumpy()

    assert disagreement(gradient(ops), gradient(ms.ops)) is None


def test_roi_align_gradient_with_unknown_sizes():
    stock = ms.grad(Weighted(ms.ops.ROIAlign(3, 4, 0.25)))
    expected = tuple(stock(*pooling_inputs(count)).asnumpy() for count in (5, 9))
    with in_mode("graph"):
        model = Apply(ms.grad(Weighted(ops.ROIAlign(3, 4, 0.25))))
        shapes = [(None, 6, None, None), (None, 5), (None, 6, 3, 4)]
        model.set_inputs(*[Tensor(shape=shape, dtype=ms.float32) for shape in shapes])
        got = tuple(model(*pooling_inputs(count)).asnumpy() for count in (5, 9))
    assert disagreement(got, expected) is None


@pytest.mark.parametrize("preference", ["auto", "composed"])
@pytest.mark.parametrize("case", ["20-40-False", "8-30-True-5-0-1", "8-30-False-1"])
def test_pyramid_gradient(mode, preference, case):
    call = CASES[f"pyramid_roi_align_backward-{case}"]()
    (grad, rois, shapes), options = call.args, call.kwargs

    def loss(weights, rois, *features):
        return (ops.pyramid_roi_align(features, rois, (7, 5), **options) * weights).sum()

    features = [ms.ops.ones(shape) for shape in shapes]
    with backend.use(preference):
        positions = tuple(range(2, 2 + len(features)))
        got = to_arrays(ms.grad(Apply(loss), positions)(Tensor(grad), Tensor(rois), *features))
    got = got if isinstance(got, tuple) else (got,)
    assert disagreement(got, call.on(reference)) is None


def test_no_gradient_flows_through_box_ops(mode):
    def loss(boxes):
        rows = ops.NMSWithMask()(ops.concat((boxes, boxes[:, :1]), 1))[0]
        decoded = ops.bounding_box_decode(boxes, ops.bounding_box_encode(boxes, boxes), (99, 99))
        return ops.iou(boxes, decoded).sum() + rows.sum() + 3 * boxes.sum()

    grad = ms.grad(Apply(loss))(Tensor(w.scattered(np.random.default_rng(0), 6)))
    np.testing.assert_array_equal(grad.asnumpy(), np.full((6, 4), 3))


def test_pynative_gradient_of_jit_layers_and_a_pyramid():
    def loss(x, weight, rois):
        fine = ops.convolve(x, weight, ops.ones(4), padding=1, relu=True)
        levels = [fine, ops.max_pool_nhwc(fine, 2, stride=2)]
        options = {"spatial_scales": (0.25, 0.125), "finest_scale": 8.0, "channels_last": True}
        return (ops.pyramid_roi_align(levels, rois, 2, **options) ** 2).sum()

    rng = np.random.default_rng(0)
    arrays = w.normal(rng, 1, 24, 40, 3), w.normal(rng, 3, 3, 3, 4), w.rois(rng, 9, 1, (96, 160))
    got, expected = [ms.grad(f, (0, 1))(*to_tensors(arrays)) for f in (ms.jit(loss), loss)]
    assert disagreement(to_arrays(got), to_arrays(expected)) is None


@pytest.mark.parametrize("op", ["roi_align", "box_loss"])
def test_a_second_derivative_raises(mode, op):
    rng = np.random.default_rng(0)
    x, other = w.normal(rng, 1, 2, 6, 6), w.rois(rng, 3, 1, (6, 6))
    if op == "box_loss":
        x, other = w.scattered(rng, 3), w.scattered(rng, 3)
    function, rest = getattr(ops, op), (Tensor(other), 2)[: 1 + (op == "roi_align")]

    def loss(x):  # The gradient goes on to an operator of MindSpore's, which must not lose it.
        return function(x * 2, *rest).square().sum()

    slope = ms.grad(loss)

    def penalty(x):
        return slope(x).square().sum()

    with pytest.raises(RuntimeError, match=f"{op} has no second derivative"):
        ms.grad(Apply(penalty))(Tensor(x))


def test_the_second_derivative_of_pooling_follows_the_first_maximum(mode):
    """MindSpore has none on the CPU. The backward op is linear, so this is its adjoint."""
    rng = np.random.default_rng(0)
    x, along = rng.integers(0, 3, (2, 5, 6, 2)).astype("f4"), w.normal(rng, 2, 5, 6, 2)
    shape, options = (2, 3, 3, 2), {"stride": 2, "padding": 1}

    def product(grad, x, along):
        return (ops.max_pool_nhwc_backward(grad, x, 3, stride=2, padding=1) * along).sum()

    got = ms.grad(Apply(product))(ms.ops.ones(shape), Tensor(x), Tensor(along))
    units = np.eye(np.prod(shape)).reshape(-1, *shape)
    expected = [
        (reference.max_pool_nhwc_backward(one, x, 3, **options) * along).sum() for one in units
    ]
    np.testing.assert_allclose(got.asnumpy().ravel(), expected, atol=1e-6)


def test_the_second_derivative_of_convolve_is_the_change_in_the_first():
    rng = np.random.default_rng(0)
    shapes, every = [(2, 6, 6, 3), (3, 3, 3, 4), (4,), (4,), (2, 3, 3, 4)], tuple(range(5))
    at, along = ([w.normal(rng, *shape) for shape in shapes] for _ in range(2))
    statistics, valid = (Tensor(w.normal(rng, 4)), ms.ops.ones(4) * 2), Tensor([True, False])

    def loss(x, weight, bias, gamma, residual):
        given = {"norm": (gamma, *statistics), "residual": residual, "valid": valid}
        return ops.convolve(x, weight, bias, padding=1, **given).square().sum()

    def slope_along(*inputs):
        return sum((g * Tensor(v)).sum() for g, v in zip(ms.grad(loss, every)(*inputs), along))

    def slopes(step):
        return to_arrays(ms.grad(loss, every)(*[Tensor(x + step * v) for x, v in zip(at, along)]))

    got = to_arrays(ms.grad(slope_along, every)(*map(Tensor, at)))
    for one, above, below in zip(got, slopes(0.005), slopes(-0.005), strict=True):
        np.testing.assert_allclose(one, (above - below) / 0.01, atol=1e-3 * np.abs(one).max())


def test_vmap_of_a_gradient_takes_no_deeper_calls_for_more_items(request):
    ms.set_recursion_limit(100)
    request.addfinalizer(lambda: ms.set_recursion_limit(1000))
    rng = np.random.default_rng(0)
    x, weight, bias = w.normal(rng, 2, 40, 3), Tensor(w.normal(rng, 3, 4)), ms.ops.ones(4)

    def loss(rows, weight):
        return ops.convolve(rows, weight, bias).square().sum()

    got = ms.vmap(ms.grad(loss, 1), (1, None))(Tensor(x), weight)
    expected = np.einsum("rik,rio->iko", x, 2 * (x @ weight.asnumpy() + 1))
    np.testing.assert_allclose(got.asnumpy(), expected, atol=1e-4)

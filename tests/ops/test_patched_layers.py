"""Other people's layers under `frcnn.patch`. MindSpore's own results are the reference."""

import copy
from contextlib import contextmanager
from unittest import mock

import mindspore as ms
import numpy as np
import pytest
from mindspore import nn, ops
from support.scripts import run_script
from support.tensors import Apply, compile_a_sum_in_place, in_mode

import frcnn
from frcnn.ops.fusion import constructs
from frcnn.ops.fusion.planning import MIN_ROWS


class Block(nn.Cell):
    def __init__(self, inputs, outputs, stride):
        super().__init__()
        self.body = nn.SequentialCell(
            nn.Conv2d(inputs, outputs, 3, stride, has_bias=True),
            nn.BatchNorm2d(outputs, eps=0.1),
            nn.ReLU6(),
            nn.Conv2d(outputs, outputs, (1, 3), pad_mode="pad", padding=(0, 0, 2, 0)),
            nn.BatchNorm2d(outputs, use_batch_statistics=False),
        )
        self.skip = nn.Conv2d(inputs, outputs, 1, stride) if stride > 1 else None

    def construct(self, x):
        out = self.body(x)
        out += x if self.skip is None else self.skip(x)
        return ops.relu(out)


class Pyramid(nn.Cell):
    def __init__(self):
        super().__init__()
        self.stem, self.pool = nn.Conv2d(3, 4, 3), nn.MaxPool2d(3, 2, "same")
        self.blocks = nn.CellList([Block(4, 4, 1), Block(4, 5, 2)])
        self.lateral, self.enlarge = nn.Conv2d(4, 5, 1), ops.ResizeNearestNeighbor((6, 8))

    def construct(self, pictures):
        maps = [self.pool(self.stem(pictures))]
        for block in self.blocks:
            maps.append(block(maps[-1]))
        return self.lateral(maps[1]) + self.enlarge(maps[2]), maps[2]


class Head(nn.Cell):
    def __init__(self):
        super().__init__()
        self.weight, self.bias = ms.Parameter(ops.ones((6, 3))), ms.Parameter(ops.ones(3))
        self.product, self.add_bias = ops.MatMul(), ops.BiasAdd()

    def construct(self, rows):
        return self.add_bias(self.product(rows, self.weight), self.bias)


class Network(nn.Cell):
    """It is more than layers, so it runs as written, and its three children are traced."""

    def __init__(self):
        super().__init__()
        self.pyramid, self.dense, self.head = Pyramid(), nn.Dense(8, 6, activation="relu"), Head()

    def construct(self, x):
        fine, coarse = self.pyramid(x)
        return self.head(self.dense(fine).reshape(-1, 6)).square().mean() + coarse.square().mean()


class Chain(nn.Cell):
    """Two convolutions, with a function of the first and the input between them."""

    def __init__(self, between):
        super().__init__()
        self.first, self.between, self.second = nn.Conv2d(3, 3, 3), between, nn.Conv2d(3, 3, 3)

    def construct(self, x):
        return self.second(self.between(self.first, x))


def normal(*shape, seed=0):
    return ms.Tensor(np.random.default_rng(seed).standard_normal(shape, np.float32))


PICTURES = (3, 3, 12, 16)


def randomised(network, seed=1):
    for number, (name, parameter) in enumerate(network.parameters_and_names()):
        values = normal(*parameter.shape, seed=(seed, number)).asnumpy() * np.float32(0.4)
        parameter.set_data(ms.Tensor(np.exp(values) if "variance" in name else values))
    return network


@contextmanager
def patched(**options):
    """Gives a list that gains, for each plan that is run or compiled, its steps that are calls."""
    plans, usual = [], constructs.program

    def spy(plan, call):
        plans.append([step for step in plan.steps if step.function])
        return usual(plan, call)

    with mock.patch.object(constructs, "program", spy), frcnn.patch(**options):
        yield plans


def assert_close(got, expected):
    if not isinstance(expected, ms.Tensor):
        assert type(got) is type(expected)
        for pair in zip(got, expected, strict=True):
            assert_close(*pair)
        return
    assert (got.shape, got.dtype) == (expected.shape, expected.dtype)
    got, expected = got.asnumpy(), expected.asnumpy()
    np.testing.assert_allclose(got, expected, rtol=0, atol=2e-5 * np.abs(expected).max())


def with_gradients(network, x):
    return ms.value_and_grad(network, 0, network.trainable_params())(x)


def test_results_and_gradients_are_mindspores(mode):
    x = normal(*PICTURES)
    with in_mode("pynative"):
        expected = with_gradients(randomised(Network()), x)
    with patched() as plans:
        assert_close(with_gradients(randomised(Network()), x), expected)
    # Seven convolutions, a pool and two ReLU6. The norms, sums, ReLUs and the resize are taken in.
    assert [len(steps) for steps in plans[:3]] == [10, 3, 1]
    assert sum(not step.last for step in plans[0]) == 2


@pytest.mark.parametrize("size", [2, 3])
def test_a_mask_head(size):
    enlarge = nn.Conv2dTranspose(4, 5, size, size, "valid" if size == 2 else "same", has_bias=True)
    after = [nn.ReLU(), nn.Conv2d(5, 2, 1)] if size == 2 else [nn.BatchNorm2d(5)]
    network, x = (
        randomised(nn.SequentialCell(nn.Conv2d(3, 4, 3), enlarge, *after)),
        normal(*PICTURES),
    )
    expected = with_gradients(network, x)
    with patched() as plans:
        assert_close(with_gradients(network, x), expected)
    assert [len(steps) for steps in plans] == [3]


def test_loaded_weights_are_seen(mode):
    x, layer, other = normal(*PICTURES), nn.Conv2d(3, 4, 3), randomised(nn.Conv2d(3, 4, 3))
    with patched() as plans:
        layer(x)
        ms.load_param_into_net(layer, other.parameters_dict())
        got = layer(x)
    assert len(plans) == (1 if mode == "graph" else 2)
    assert_close(got, other(x))


def test_an_optimiser_takes_the_same_steps(mode):
    def trained():
        network = randomised(Block(3, 4, 2)).set_train()
        loss = nn.WithLossCell(network, nn.MSELoss())
        step = nn.TrainOneStepCell(loss, nn.Momentum(network.trainable_params(), 0.1, 0.9))
        losses = [step(normal(*PICTURES), normal(3, 4, 6, 8)) for _ in range(3)]
        return losses, list(network.get_parameters())

    with in_mode("pynative"):
        expected = trained()
    with patched() as plans:
        assert_close(trained(), expected)
    assert plans


def test_jit_and_a_kept_method_see_the_cell_as_it_is_now():
    network, x = randomised(Block(3, 4, 2)), normal(*PICTURES)
    expected, in_training = network(x), copy.deepcopy(network).set_train()(x)
    with patched() as plans:
        assert_close(ms.jit(Apply(network))(x), expected)
        method = network.construct
        assert_close(method(x=x), expected)
        assert [len(steps) for steps in plans] == [4, 4]
        network.set_train()
        assert_close(method(x), in_training)


def test_a_copy_of_a_kept_method_has_the_weights_of_the_copied_cell(mode):
    def results():
        network = randomised(Block(3, 4, 2))
        network.predict = network.construct
        other = randomised(copy.deepcopy(network), seed=2)
        return [Apply(one.predict)(normal(*PICTURES)) for one in (network, other)]

    with in_mode("pynative"):
        expected = results()
    with patched() as plans:
        assert_close(results(), expected)
    assert [len(steps) for steps in plans] == [4, 4]


def test_a_class_is_still_fused_after_jit_has_seen_it():
    network, x = Chain(used_twice), normal(*PICTURES)
    ms.jit(network)(x)
    with patched() as plans:
        network(x)
    assert [len(steps) for steps in plans] == [4]


class Matching(nn.Conv2d):
    def construct(self, maps, other):
        match maps:
            case [x]:
                return self.conv2d(x, self.weight)
        return self.conv2d(other, self.weight)


class Identifying(nn.Conv2d):
    def construct(self, maps, other):
        y = self.conv2d(other, self.weight)
        return y if maps[0] is other else y + other


@pytest.mark.parametrize(("kind", "seed"), [(Matching, 1), (Identifying, None)])
def test_a_question_about_the_inputs_gets_its_true_answer(kind, seed):
    layer, x = kind(3, 3, 3), normal(*PICTURES)
    inputs = [x], normal(*PICTURES, seed=seed) if seed else x
    expected = layer(*inputs)
    with frcnn.patch():
        assert_close(layer(*inputs), expected)


def used_twice(layer, x):
    y = layer(x)
    return ops.relu(y) + y


def changed_in_place(layer, x):
    y = other_name = layer(x)
    y += x
    return y + other_name


def with_a_number(layer, x):
    return layer(x) + 1


def by_shape(layer, x):
    return layer(x) if x.shape[0] > 1 else x


def catching(layer, x):
    try:
        return layer(x) * 2
    except Exception:
        return layer(x)


@pytest.mark.parametrize(
    ("between", "sizes"),
    [(used_twice, [4])]
    + [(f, [1, 1]) for f in (changed_in_place, with_a_number, by_shape, catching)],
)
def test_what_lies_between_layers_is_heeded(between, sizes):
    network, x = randomised(Chain(between)), normal(*PICTURES)
    expected = network(x)
    with patched() as plans:
        assert_close(network(x), expected)
    assert [len(steps) for steps in plans] == sizes


@pytest.mark.parametrize("size", [MIN_ROWS, MIN_ROWS - 1], ids=["fused", "as written"])
def test_a_cell_may_be_called_twice_among_side_effects(size):
    def twice(x):
        y = x * 2
        y += x
        y = cell(y[..., :2])
        y += cell(y[..., 1:])
        return y

    compile_a_sum_in_place()
    cell, x = dense_layers(), normal(size, 3)
    expected = twice(x)
    with patched() as plans, in_mode("graph"):
        assert_close(Apply(twice)(x), expected)
    assert bool(plans) == (size == MIN_ROWS)


def test_effects_and_hooks_happen_once(capsys):
    seen = []

    class Counting(nn.Conv2d):
        calls = 0

        def construct(self, x):
            self.calls += 1
            return self.conv2d(x, self.weight)

    def printing(layer, x):
        print("here")
        return layer(x)

    counting, hooked = Counting(3, 3, 1), nn.Conv2d(3, 3, 1)
    hooked.register_forward_hook(lambda cell, inputs, output: seen.append(output.shape))
    with frcnn.patch():
        for layer in (counting, hooked, Chain(printing)):
            nn.SequentialCell(nn.Conv2d(3, 3, 1), layer)(normal(*PICTURES))
    assert (counting.calls, seen, capsys.readouterr().out) == (1, [PICTURES], "here\n")


UNCOVERED = {
    "groups": lambda: nn.Conv2d(3, 3, 3, group=3),
    "dilation": lambda: nn.Conv2d(3, 3, 3, dilation=2),
    "two strides": lambda: nn.Conv2d(3, 3, 3, (1, 2)),
    "overlapping": lambda: nn.Conv2dTranspose(3, 3, 3, 2),
    "float16": lambda: nn.Conv2d(3, 3, 3).to_float(ms.float16),
    "softmax": lambda: nn.Dense(16, 3, activation="softmax"),
}


def test_other_layers_stay_mindspores(mode):
    layers = {name: randomised(make()) for name, make in UNCOVERED.items()}
    dense, x = randomised(nn.Dense(4, 3)), normal(*PICTURES)
    cells, rows = nn.CellList([*layers.values(), dense]), normal(MIN_ROWS - 1, 4)

    class All(nn.Cell):
        def __init__(self):
            super().__init__()
            self.cells_ = cells

        def construct(self, x, rows):
            return [self.cells_[i](x) for i in range(6)] + [self.cells_[6](rows)]

    expected = All()(x, rows)
    with patched() as plans:
        assert_close(All()(x, rows), expected)
    assert not plans


@pytest.mark.parametrize(
    "transform",
    [
        lambda cell: ms.amp.auto_mixed_precision(cell, "O1"),
        lambda cell: ms.amp.auto_mixed_precision(cell, "auto"),
        lambda cell: ms.jit(cell, capture_mode="bytecode"),
    ],
    ids=["rewritten", "amp", "bytecode"],
)
def test_what_transforms_a_cell_finds_mindspores_layers(transform):
    x = normal(*PICTURES)
    expected = transform(randomised(Block(3, 3, 1)))(x)
    with patched() as plans:
        assert_close(transform(randomised(Block(3, 3, 1)))(x), expected)
    assert not plans


def test_a_graph_with_open_sizes_stays_mindspores():
    layer, x = randomised(nn.Conv2d(3, 4, 3, 2)), normal(*PICTURES)
    expected = layer(x)
    layer.set_inputs(ms.Tensor(shape=(None, 3, None, None), dtype=ms.float32))
    with patched() as plans, in_mode("graph"):
        assert_close(layer(x), expected)
    assert not plans


def test_a_wrong_input_gets_mindspores_error():
    with frcnn.patch(), pytest.raises((RuntimeError, ValueError), match="Conv2D"):
        nn.Conv2d(4, 4, 1)(normal(*PICTURES)).asnumpy()


def test_exports_hold_mindspores_operators(tmp_path):
    onnx = pytest.importorskip("onnx")
    network, x = randomised(nn.SequentialCell(nn.Conv2d(3, 4, 3), nn.ReLU())), normal(*PICTURES)
    with patched() as plans, in_mode("graph"):
        expected = network(x)
        for kind in ("MINDIR", "ONNX"):
            ms.export(network, x, file_name=str(tmp_path / "net"), file_format=kind)
        assert len(plans) == 1
        assert_close(nn.GraphCell(ms.load(str(tmp_path / "net.mindir")))(x), expected)
    assert b"frcnn" not in (tmp_path / "net.mindir").read_bytes().replace(bytes(tmp_path), b"")
    assert [node.op_type for node in onnx.load(tmp_path / "net.onnx").graph.node] == [
        "Conv",
        "Relu",
    ]


def test_undoing_restores_every_class_and_leaves_nothing_in_a_cell():
    def classes():
        return [(set(vars(one)), vars(one)["construct"]) for one in (nn.Cell, nn.Conv2d, Block)]

    before = classes()
    network, x = Block(3, 4, 2), normal(*PICTURES)
    with patched() as plans:

        class Later(nn.Cell):
            def construct(self, x):
                return x

        frcnn.patch()()  # An inner patch leaves the outer one in force.
        kept = network.construct
        network(x)
        assert not hasattr(vars(Later)["construct"], "__code__")
        assert "frcnn" not in repr(vars(network).values())
    assert classes() == before
    assert hasattr(vars(Later)["construct"], "__code__")
    kept(x)
    assert len(plans) == 1


class Derived(nn.Cell):
    """`function(network, weights, x)` as a network."""

    def __init__(self, network, function):
        super().__init__()
        self.network, self.function = network, function
        self.weights = ms.ParameterTuple(network.trainable_params())

    def construct(self, x):
        return self.function(self.network, self.weights, x)


def slope(network, weights, x):
    return ms.grad(network)(x)


def slopes(network, weights, x):
    return ms.grad(network, 0, weights)(x)


def penalty(network, weights, x):
    of_x, of_weights = slopes(network, weights, x)
    return ops.addn([one.square().sum() for one in (of_x, *of_weights)])


def tangent(network, weights, x):
    return ms.jvp(network, x, x * x)


class Smooth(nn.Cell):
    """All that a layer can take in, between operators that have second derivatives."""

    def __init__(self):
        super().__init__()
        self.body = nn.SequentialCell(
            nn.Tanh(), nn.Conv2d(3, 4, 3, 2, has_bias=True), nn.BatchNorm2d(4)
        )
        self.skip = nn.Conv2d(3, 4, 1, 2)
        self.last = nn.SequentialCell(nn.Conv2dTranspose(4, 2, 2, 2, has_bias=True), nn.Tanh())

    def construct(self, x):
        return self.last(ops.relu(self.body(x) + self.skip(x)))


def test_a_gradient_penalty_is_mindspores(mode):
    def result():
        return Derived(Derived(randomised(Smooth()), penalty), slopes)(normal(*PICTURES))

    with in_mode("graph"):  # In PyNative mode, the norm's second derivative reads unset memory.
        expected = result()
    with patched() as plans:
        assert_close(result(), expected)
    assert len(plans[0]) == 5


def dense_layers():
    return randomised(nn.SequentialCell(nn.Dense(2, 6, has_bias=False), nn.Tanh(), Head()))


class Compiled(Apply):
    @ms.jit
    def construct(self, x):
        return self.function(x)


@pytest.mark.parametrize("wrap", [Apply, Compiled])
def test_a_third_derivative_is_mindspores(wrap):
    def result():
        second = Derived(Derived(wrap(dense_layers()), slope), penalty)
        return Derived(second, slopes)(normal(MIN_ROWS, 2))

    expected = result()
    with patched() as plans:
        assert_close(result(), expected)
    assert len(plans[0]) == 3


def test_a_jvp_is_mindspores():
    network, x = Derived(dense_layers(), tangent), normal(MIN_ROWS, 2)
    expected = network(x)
    with patched() as plans:
        assert_close(Derived(dense_layers(), tangent)(x), expected)
    assert plans


def test_a_stopped_gradient_may_be_used_within_another(mode):
    layer, x = randomised(nn.Conv2d(3, 2, 3)), normal(*PICTURES)
    slope = ms.grad(layer)

    def loss(x):
        return layer(x).sum() * ops.stop_gradient(slope(x)).sum()

    with in_mode("pynative"):
        expected = ms.grad(loss)(x)
    with patched() as plans:
        assert_close(ms.grad(Apply(loss))(x), expected)
    assert plans


def test_run_can_leave_the_layers_alone(tmp_path):
    source = """
        import mindspore as ms, sys
        assert ms.ops.IOU.__module__.startswith("frcnn")
        sys.exit(7 * hasattr(vars(ms.nn.Conv2d)["construct"], "__code__"))
    """
    run_script(tmp_path, source, before=("-m", "frcnn", "run", "--no-layers"), status=7)

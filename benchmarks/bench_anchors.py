"""The anchor grids of five levels. MindSpore has no operator for them."""

from harness import framework, peers
from harness.cases import Case, Entry, Target, compare

from frcnn import kernels, ops, reference
from frcnn.check import workloads as w


class Pyramid(w.Call):
    """One call for each of the argument tuples in `args`."""

    def on(self, module):
        return tuple([module.grid_anchors(*level) for level in self.args])


def case(size, *targets):
    levels = [(w.cell_anchors(s), hw, s) for hw, s in zip(w.level_shapes(size), w.STRIDES)]
    name = f"anchors, five levels of {size[0]} × {size[1]}"
    return Case(name, lambda rng: Pyramid("grid_anchors", tuple(levels), {}), targets)


def on(module):
    return lambda given: Entry(lambda: given.on(module))


def mindspore(given):
    bases, shapes, strides = zip(*given.args)

    def grids(*cells):
        return [ops.grid_anchors(cells[i], shapes[i], strides[i]) for i in range(len(cells))]

    return framework.Program(grids, bases)


def torchvision(given):
    torch, vision = peers.torch_and_vision()
    bases, shapes, strides = zip(*given.args)
    generator = vision.models.detection.anchor_utils.AnchorGenerator()
    generator.cell_anchors = [torch.from_numpy(base) for base in bases]
    return Entry(lambda: generator.grid_anchors(shapes, [(s, s) for s in strides]))


CASES = [case((256, 320)), case(w.PICTURE, Target(10, ("reference",)), Target(10))]
test_anchors = compare(
    CASES,
    {
        "arrays": on(kernels),
        **framework.composed(mindspore),
        "reference": on(reference),
        "scalar": lambda given: on(peers.loops())(given),
        "torchvision": torchvision,
    },
)

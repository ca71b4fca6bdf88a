"""Puts the drop-ins into MindSpore's own namespaces, and takes them out again."""

import os
import sys
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import mindspore as ms

from frcnn import kernels
from frcnn.ops import backends  # noqa: F401  (They take MindSpore's own operators before a patch.)
from frcnn.ops.dropin import DROP_INS
from frcnn.ops.fusion.constructs import replace_constructs

_STOCK = {name: getattr(ms.ops, name) for name in DROP_INS}
# With AVX-512, MindSpore's oneDNN takes a reference loop for 3×3 convolution.
_ISA_LIMIT = "ONEDNN_MAX_CPU_ISA"

_Undo = Callable[[], None]
_Place = tuple[dict[str, Any], str, str]  # A module's namespace, a name in it, and the op's name.


def _places(values: Mapping[str, Any]) -> Iterator[_Place]:
    """Wherever a module other than frcnn's own has one of these, under any name."""
    names = {id(value): name for name, value in values.items()}
    for module_name, module in list(sys.modules.items()):
        if module_name.partition(".")[0] != "frcnn":
            namespace = getattr(module, "__dict__", {})
            for key, value in list(namespace.items()):
                if id(value) in names:
                    yield namespace, key, names[id(value)]


def _swap() -> _Undo:
    places = list(_places(_STOCK))
    for namespace, key, name in places:
        namespace[key] = DROP_INS[name]
    limited = _ISA_LIMIT not in os.environ and "avx512" in kernels.cpu_targets()
    if limited:
        os.environ[_ISA_LIMIT] = "AVX2"

    def undo() -> None:
        for namespace, key, name in places:
            if namespace.get(key) is DROP_INS[name]:
                namespace[key] = _STOCK[name]
        if limited:
            os.environ.pop(_ISA_LIMIT, None)

    return undo


class _Change:
    """A change to MindSpore, which lasts as long as any patch holds it."""

    def __init__(self, make: Callable[[], _Undo]) -> None:
        self._make = make
        self._holders = 0

    def hold(self) -> None:
        if not self._holders:
            self._undo = self._make()
        self._holders += 1

    def release(self) -> None:
        self._holders -= 1
        if not self._holders:
            self._undo()


_OPS, _LAYERS = _Change(_swap), _Change(replace_constructs)


class Patch:
    """What `frcnn.patch` did. Call it, or leave its `with` block, to undo that."""

    def __init__(self, layers: bool) -> None:
        self._held = [_OPS, _LAYERS] if layers else [_OPS]
        for change in self._held:
            change.hold()

    def undo(self) -> None:
        """What another patch asks for stays, as do objects made and names imported meanwhile."""
        while self._held:
            self._held.pop().release()

    __call__ = undo

    def __enter__(self) -> "Patch":
        return self

    def __exit__(self, *_: object) -> None:
        self.undo()

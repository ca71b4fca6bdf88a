"""Puts the drop-ins into MindSpore's own namespaces, and takes them out again."""

import os
import sys
from collections.abc import Iterator, Mapping
from typing import Any

import mindspore as ms

from frcnn import kernels
from frcnn.ops import backends  # noqa: F401  (They take MindSpore's own operators before a patch.)
from frcnn.ops.dropin import DROP_INS
from frcnn.ops.fusion.constructs import Constructs

_STOCK = {name: getattr(ms.ops, name) for name in DROP_INS}
# With AVX-512, MindSpore's oneDNN takes a reference loop for 3×3 convolution.
_ISA_LIMIT = "ONEDNN_MAX_CPU_ISA"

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


class Patch:
    """What `frcnn.patch` did. Call it, or leave its `with` block, to undo that."""

    def __init__(self, layers: bool) -> None:
        self._constructs = Constructs() if layers else None
        self._places = list(_places(_STOCK))
        for namespace, key, name in self._places:
            namespace[key] = DROP_INS[name]
        self._limited = _ISA_LIMIT not in os.environ and "avx512" in kernels.cpu_targets()
        if self._limited:
            os.environ[_ISA_LIMIT] = "AVX2"

    def undo(self) -> None:
        """Objects that were made meanwhile, and names imported meanwhile, stay frcnn's."""
        for namespace, key, name in self._places:
            if namespace.get(key) is DROP_INS[name]:
                namespace[key] = _STOCK[name]
        if self._constructs:
            self._constructs.undo()
        if self._limited:
            os.environ.pop(_ISA_LIMIT, None)
        self._places, self._limited = [], False

    __call__ = undo

    def __enter__(self) -> "Patch":
        return self

    def __exit__(self, *_: object) -> None:
        self.undo()

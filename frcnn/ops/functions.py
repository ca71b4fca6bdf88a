"""Every native op as a function of tensors, made from its declaration."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from mindspore import ops

from frcnn import _native
from frcnn.ops.runtime.eager import call_now
from frcnn.ops.runtime.graph import call_in_graph
from frcnn.ops.runtime.internals import compiling
from frcnn.spec import OPS

# As a primitive, it is not parsed by the graph compiler, which never reaches it.
_call_now = ops.constexpr(call_now)


def _public_function(name: str) -> Callable[..., Any]:
    def function(*args: Any, **kwargs: Any) -> Any:
        if compiling():
            return call_in_graph(name, tuple(kwargs.keys()), *args, *kwargs.values())
        return _call_now(name, args, kwargs)

    return OPS[name].publish(function, __name__)


__all__ = sorted(_native.OPS)
globals().update({name: _public_function(name) for name in __all__})

if TYPE_CHECKING:

    def __getattr__(name: str) -> Any: ...

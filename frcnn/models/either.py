"""The functions that the model calls on arrays, on an export's symbols and on tensors alike.

Each chooses its own module. Compiled code must not write `module_for(x).f(x)`: if MindSpore takes
that call for a side effect, it ties `f` to it, and every other caller of `f` fails to compile. It
does take it for one, once any graph in the process has used `+=` on a tensor.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from frcnn import ops
from frcnn.models import on_arrays
from frcnn.models.glue import Values, constant, counting, is_array, is_symbolic
from frcnn.ops.runtime.internals import compiling


def _chosen(name: str, for_arrays: Any) -> Callable[..., Any]:
    """The op, from the module that suits its first argument, or the first item of that."""
    in_graph = getattr(ops, name)

    def function(x: Values, *args: Any, **options: Any) -> Any:
        if compiling():
            return in_graph(x, *args, **options)
        first = x[0] if isinstance(x, list) else x
        module = for_arrays if is_array(first) else ops
        if is_symbolic(first) and module is not np:  # Symbols answer to NumPy's functions.
            module = first.ops
        return getattr(module, name)(x, *args, **options)

    return function


convolve = _chosen("convolve", on_arrays)
max_pool_nhwc = _chosen("max_pool_nhwc", on_arrays)
normalize_images = _chosen("normalize_images", on_arrays)
pyramid_roi_align = _chosen("pyramid_roi_align", on_arrays)

decode_boxes = _chosen("decode_boxes", ops)
detections = _chosen("detections", ops)
proposals = _chosen("proposals", ops)

abs = _chosen("abs", np)
add = _chosen("add", np)
amax = _chosen("amax", np)
exp = _chosen("exp", np)
log = _chosen("log", np)
log1p = _chosen("log1p", np)
logical_and = _chosen("logical_and", np)
maximum = _chosen("maximum", np)
minimum = _chosen("minimum", np)
sign = _chosen("sign", np)
where = _chosen("where", np)


def as_rois(boxes: Values, valid: Values) -> Values:
    """(B * R, 5) from boxes (B, R, 4): the picture's number, or -1 if not `valid`, and the box."""
    numbers = counting(boxes.shape[0], boxes).reshape(-1, 1)
    numbers = where(valid, numbers, constant((-1,), boxes))
    columns = (numbers.reshape(-1, 1), boxes.reshape(-1, 4))
    return np.concatenate(columns, 1) if is_array(boxes) else ops.cat(columns, 1)

from mindspore.ops import kernel


@kernel
def grid_anchors(base, ys, xs):
    """`base` (A, 4) at each point of the grid with coordinates `ys` and `xs`: (H, W, A, 4)."""
    out = output_tensor((ys.shape[0], xs.shape[0], base.shape[0], 4), "float32")
    for y in range(ys.shape[0]):
        for x in range(xs.shape[0]):
            for a in range(base.shape[0]):
                for k in range(4):
                    out[y, x, a, k] = base[a, k] + (xs[x] if k % 2 == 0 else ys[y])
    return out

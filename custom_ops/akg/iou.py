from mindspore.ops import kernel


@kernel
def box_iou(a, b, params, mode):
    """Overlaps of `a` (N, 4) and `b` (4, M). The one parameter is the offset.

    Only shapes are known to the compiler, so `mode` has length 1 (iou), 2 (iof) or 3 (giou).
    """
    out = output_tensor((a.shape[0], b.shape[1]), "float32")
    for i in range(a.shape[0]):
        for j in range(b.shape[1]):
            offset = params[0]
            a_w = a[i, 2] - a[i, 0] + offset
            a_h = a[i, 3] - a[i, 1] + offset
            b_w = b[2, j] - b[0, j] + offset
            b_h = b[3, j] - b[1, j] + offset
            a_area = (0.0 if a_w < 0.0 else a_w) * (0.0 if a_h < 0.0 else a_h)
            b_area = (0.0 if b_w < 0.0 else b_w) * (0.0 if b_h < 0.0 else b_h)
            width = min(a[i, 2], b[2, j]) - max(a[i, 0], b[0, j]) + offset
            height = min(a[i, 3], b[3, j]) - max(a[i, 1], b[1, j]) + offset
            shared = max(width, 0.0) * max(height, 0.0)
            joined = a_area + b_area - shared
            if mode.shape[0] == 1:
                out[i, j] = shared / joined if shared / joined > 0.0 else 0.0
            elif mode.shape[0] == 2:
                part = 0.0 if isnan(b_w + b_h) else shared / a_area
                out[i, j] = part if part > 0.0 else 0.0
            else:
                hull_w = max(a[i, 2], b[2, j]) - min(a[i, 0], b[0, j]) + offset
                hull_h = max(a[i, 3], b[3, j]) - min(a[i, 1], b[1, j]) + offset
                hull = max(hull_w, 0.0) * max(hull_h, 0.0)
                empty = (hull - joined) / hull
                iou = shared / joined
                out[i, j] = (iou if iou > 0.0 else 0.0) - (empty if empty > 0.0 else 0.0)
    return out

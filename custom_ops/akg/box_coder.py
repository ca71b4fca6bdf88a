from mindspore.ops import kernel


@kernel
def encode_boxes(anchors, boxes, params):
    """Deltas (N, 4). The parameters are four means, four stds and the offset."""
    out = output_tensor(anchors.shape, "float32")
    for i in range(anchors.shape[0]):
        for k in range(2):
            size = anchors[i, k + 2] - anchors[i, k] + params[8]
            shift = (boxes[i, k] + boxes[i, k + 2]) * 0.5 - (
                anchors[i, k] + anchors[i, k + 2]
            ) * 0.5
            ratio = (boxes[i, k + 2] - boxes[i, k] + params[8]) / size
            # AKG's logarithm is right only for normal numbers, and for those below zero.
            tiny = (
                log(ratio * 4294967296.0) - 22.18070978 if abs(ratio) > 0.0 else -1.0 / abs(ratio)
            )
            finite = tiny if abs(ratio) < 1e-30 else log(ratio)
            growth = finite if ratio * 0.5 < 2e38 else ratio
            out[i, k] = (shift / size - params[k]) / params[k + 4]
            out[i, k + 2] = (growth - params[k + 2]) / params[k + 6]
    return out


@kernel
def decode_boxes(anchors, deltas, params):
    """Boxes (N, 4).

    The parameters are those of encoding, the limit of the log ratios, the least x and y, and the
    greatest.
    """
    out = output_tensor(anchors.shape, "float32")
    for i in range(anchors.shape[0]):
        for k in range(2):
            size = anchors[i, k + 2] - anchors[i, k] + params[8]
            shift = deltas[i, k] * params[k + 4] + params[k]
            centre = (anchors[i, k] + anchors[i, k + 2]) * 0.5 + size * shift
            growth = deltas[i, k + 2] * params[k + 6] + params[k + 2]
            # A conditional would keep the loop from being vectorised. Given a NaN, min and max
            # return their second argument, which carries it past the clamps.
            bounded = min(params[9], max(-params[9], growth))
            # AKG's vector exp is good to only about four digits. A Newton step gives the rest.
            rough = exp(bounded)
            half = (size * rough * (bounded - log(rough) + 1.0) - params[8]) * 0.5
            out[i, k] = min(params[k + 12], max(params[k + 10], centre - half))
            out[i, k + 2] = min(params[k + 12], max(params[k + 10], centre + half))
    return out

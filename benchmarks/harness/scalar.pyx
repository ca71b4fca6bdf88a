# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True
# cython: initializedcheck=False
"""The ops as classic compiled loops: one thread, one box at a time, and no checks."""

import numpy as np

from libc.math cimport expf, fabsf, logf
from libc.stdint cimport int64_t, uint64_t

ctypedef const float[:, ::1] Rows


cdef inline float area(const float* b, float offset) noexcept:
    return (b[2] - b[0] + offset) * (b[3] - b[1] + offset)


cdef inline float iou(const float* a, const float* b, float offset) noexcept:
    cdef float w = min(a[2], b[2]) - max(a[0], b[0]) + offset
    if w <= 0:
        return 0
    cdef float h = min(a[3], b[3]) - max(a[1], b[1]) + offset
    if h <= 0:
        return 0
    return w * h / (area(a, offset) + area(b, offset) - w * h)


def box_iou(Rows a, Rows b, float offset):
    result = np.empty((a.shape[0], b.shape[0]), np.float32)
    cdef float[:, ::1] out = result
    cdef Py_ssize_t i, j
    for i in range(a.shape[0]):
        for j in range(b.shape[0]):
            out[i, j] = iou(&a[i, 0], &b[j, 0], offset)
    return result


def encode_boxes(Rows anchors, Rows boxes, float offset):
    result = np.empty((anchors.shape[0], 4), np.float32)
    cdef float[:, ::1] out = result
    cdef Py_ssize_t i, k
    cdef float side
    for i in range(anchors.shape[0]):
        for k in range(2):
            side = anchors[i, k + 2] - anchors[i, k] + offset
            out[i, k] = (boxes[i, k] + boxes[i, k + 2] - anchors[i, k] - anchors[i, k + 2]) / (2 * side)
            out[i, k + 2] = logf((boxes[i, k + 2] - boxes[i, k] + offset) / side)
    return result


def decode_boxes(Rows anchors, Rows deltas, max_shape, float offset):
    result = np.empty((anchors.shape[0], 4), np.float32)
    cdef float[:, ::1] out = result
    cdef float[2] last = [max_shape[1] - offset, max_shape[0] - offset]
    cdef float limit = fabsf(logf(0.016)), side, centre, half, zero = 0
    cdef Py_ssize_t i, k
    for i in range(anchors.shape[0]):
        for k in range(2):
            side = anchors[i, k + 2] - anchors[i, k] + offset
            centre = (anchors[i, k] + anchors[i, k + 2]) / 2 + side * deltas[i, k]
            half = (side * expf(min(max(deltas[i, k + 2], -limit), limit)) - offset) / 2
            out[i, k] = min(max(centre - half, zero), last[k])
            out[i, k + 2] = min(max(centre + half, zero), last[k])
    return result


def grid_anchors(Rows base, shape, float stride):
    cdef Py_ssize_t height = shape[0], width = shape[1], row = 0, y, x, a, k
    result = np.empty((height * width * base.shape[0], 4), np.float32)
    cdef float[:, ::1] out = result
    for y in range(height):
        for x in range(width):
            for a in range(base.shape[0]):
                for k in range(0, 4, 2):
                    out[row, k] = base[a, k] + x * stride
                    out[row, k + 1] = base[a, k + 1] + y * stride
                row += 1
    return result


def check_valid(Rows boxes, const float[::1] metas):
    result = np.empty(boxes.shape[0], np.uint8)
    cdef unsigned char[::1] out = result
    cdef float bottom = metas[0] * metas[2] - 1, right = metas[1] * metas[2] - 1
    cdef Py_ssize_t i
    for i in range(boxes.shape[0]):
        out[i] = boxes[i, 0] >= 0 and boxes[i, 1] >= 0 and boxes[i, 2] <= right and boxes[i, 3] <= bottom
    return result.view(bool)


def random_choice(mask, Py_ssize_t count, uint64_t seed):
    """Lists the true elements, and shuffles the first `count` of them."""
    cdef const unsigned char[::1] flags = mask.view(np.uint8)
    result = np.zeros(max(flags.shape[0], count), np.int32)
    cdef int[::1] found = result
    cdef Py_ssize_t total = 0, i, j
    for i in range(flags.shape[0]):
        if flags[i]:
            found[total] = i
            total += 1
    for i in range(min(count, total)):
        seed = seed * 6364136223846793005ULL + 1442695040888963407ULL
        j = i + (seed >> 33) % (total - i)
        found[i], found[j] = found[j], found[i]
    return result[:count, None], np.arange(count) < total


def nms(boxes, scores, float threshold):
    order = np.argsort(-scores)
    cdef Rows ranked = boxes.take(order, axis=0)
    result = np.ones(ranked.shape[0], np.uint8)
    cdef unsigned char[::1] kept = result
    cdef Py_ssize_t i, j
    for i in range(ranked.shape[0]):
        if kept[i]:
            for j in range(i + 1, ranked.shape[0]):
                if kept[j] and iou(&ranked[i, 0], &ranked[j, 0], 0) > threshold:
                    kept[j] = 0
    return order[result.view(bool)]


def soft_nms(Rows boxes, scores, float threshold, method, float sigma, float min_score):
    order, lowered = np.flatnonzero(scores >= min_score), scores[scores >= min_score]
    cdef int64_t[::1] index = order
    cdef float[::1] score = lowered
    cdef bint gaussian = method == "gaussian"
    cdef Py_ssize_t left = index.shape[0], i = 0, j, best
    cdef float overlap
    while i < left:
        best = i
        for j in range(i + 1, left):
            if score[j] > score[best]:
                best = j
        index[i], index[best], score[i], score[best] = index[best], index[i], score[best], score[i]
        j = i + 1
        while j < left:
            overlap = iou(&boxes[index[i], 0], &boxes[index[j], 0], 0)
            if gaussian and overlap > 0:
                score[j] *= expf(-overlap * overlap / sigma)
            elif overlap > threshold:
                score[j] *= 1 - overlap
            if score[j] < min_score:
                left -= 1
                index[j], score[j] = index[left], score[left]
            else:
                j += 1
        i += 1
    return order[:left], lowered[:left]


def assign_boxes(Rows anchors, Rows boxes, float pos_iou, float neg_iou, float min_pos_iou, claim,
                 float offset):
    cdef float[:, ::1] overlaps = box_iou(anchors, boxes, offset)
    cdef float[::1] peaks = np.zeros(boxes.shape[0], np.float32)
    result = np.empty(anchors.shape[0], np.int32)
    cdef int[::1] out = result
    cdef bint last = claim == "last"
    cdef Py_ssize_t i, j, best
    for i in range(anchors.shape[0]):
        for j in range(boxes.shape[0]):
            peaks[j] = max(peaks[j], overlaps[i, j])
    for i in range(anchors.shape[0]):
        best = 0
        for j in range(boxes.shape[0]):
            if overlaps[i, j] > overlaps[i, best]:
                best = j
        out[i] = best if overlaps[i, best] >= pos_iou else -1 if overlaps[i, best] < neg_iou else -2
        for j in range(boxes.shape[0]):
            if overlaps[i, j] == peaks[j] and peaks[j] > 0 and peaks[j] >= min_pos_iou:
                out[i] = j if last else best
    return result


cdef void place_samples(const float* roi, float scale, int size, int ratio, int height, int width,
                        int[:, ::1] cells, float[:, ::1] weights) noexcept:
    """For each bin, the four cells and weights of each of its samples. All channels share them."""
    cdef float bin_x = max((roi[3] - roi[1]) * scale, <float>1) / size
    cdef float bin_y = max((roi[4] - roi[2]) * scale, <float>1) / size
    cdef float x, y, share
    cdef int down, across, top, left, corner, at, slot
    for down in range(size * ratio):
        for across in range(size * ratio):
            # In the other libraries' order, as rounding shows at coordinates in the thousands.
            y = roi[2] * scale + down // ratio * bin_y + (down % ratio + <float>0.5) * bin_y / ratio
            x = roi[1] * scale + across // ratio * bin_x + (across % ratio + <float>0.5) * bin_x / ratio
            share = <float>(-1 <= y <= height and -1 <= x <= width) / (ratio * ratio)
            y, x = min(max(y, 0), height - 1), min(max(x, 0), width - 1)
            top, left = <int>y, <int>x
            at = down // ratio * size + across // ratio
            for corner in range(4):
                slot = (down % ratio * ratio + across % ratio) * 4 + corner
                cells[at, slot] = min(top + corner // 2, height - 1) * width + min(left + corner % 2, width - 1)
                weights[at, slot] = (share * (y - top if corner // 2 else 1 - y + top)
                                     * (x - left if corner % 2 else 1 - x + left))


cdef pool(features, Rows rois, pooled, float scale, int ratio, bint backward):
    cdef int height = features.shape[2], width = features.shape[3], size = pooled.shape[2]
    cdef float[:, :, ::1] maps = features.reshape(*features.shape[:2], -1)
    cdef float[:, :, ::1] bins = pooled.reshape(*pooled.shape[:2], -1)
    cdef int[:, ::1] cells = np.empty((size * size, 4 * ratio * ratio), np.int32)
    cdef float[:, ::1] weights = np.empty((size * size, 4 * ratio * ratio), np.float32)
    cdef Py_ssize_t r, c, b, t
    cdef float* plane
    cdef float value
    for r in range(rois.shape[0]):
        place_samples(&rois[r, 0], scale, size, ratio, height, width, cells, weights)
        for c in range(maps.shape[1]):
            plane = &maps[<Py_ssize_t>rois[r, 0], c, 0]
            for b in range(size * size):
                if backward:
                    value = bins[r, c, b]
                    for t in range(cells.shape[1]):
                        plane[cells[b, t]] += weights[b, t] * value
                else:
                    value = 0
                    for t in range(cells.shape[1]):
                        value += weights[b, t] * plane[cells[b, t]]
                    bins[r, c, b] = value


def roi_align(features, rois, size, spatial_scale, sampling_ratio, mode):
    assert mode == "legacy"
    pooled = np.empty((len(rois), features.shape[1], size, size), np.float32)
    pool(features, rois, pooled, spatial_scale, sampling_ratio, False)
    return pooled


def roi_align_backward(grad, rois, shape, spatial_scale, sampling_ratio, mode):
    assert mode == "legacy"
    features = np.zeros(shape, np.float32)
    pool(features, rois, grad, spatial_scale, sampling_ratio, True)
    return features

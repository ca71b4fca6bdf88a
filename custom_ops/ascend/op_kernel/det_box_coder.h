// The tile loop that encoding and decoding share: split two (N, 4) inputs into planes, compute,
// and interleave the result.
#ifndef DET_BOX_CODER_H
#define DET_BOX_CODER_H

#include "det_boxes.h"

namespace det {

// The planes come in (x, y) pairs, so that one call covers both axes. The anchors' near and far
// corners are replaced by the result, and the second input follows them.
constexpr int32_t kNear = 0, kFar = 2, kOtherNear = 4, kOtherFar = 6, kSpare = 8, kCoderPlanes = 10;

// Coder has kParams, a constructor that takes the pipe, the parameters and the tile size, and
// Compute(planes).
template <class Coder>
__aicore__ inline void CodeBoxes(GM_ADDR anchors, GM_ADDR others, GM_ADDR params, GM_ADDR out,
                                 int64_t n, int32_t tile) {
  GlobalTensor<float> first, second, values, result;
  Bind(first, anchors, 4 * n);
  Bind(second, others, 4 * n);
  Bind(values, params, Coder::kParams);
  Bind(result, out, 4 * n);

  TPipe pipe;
  InQueue first_in, second_in;
  OutQueue results;
  Planes planes, offsets;
  pipe.InitBuffer(first_in, kDoubleBuffer, 4 * tile * sizeof(float));
  pipe.InitBuffer(second_in, kDoubleBuffer, 4 * tile * sizeof(float));
  pipe.InitBuffer(results, kDoubleBuffer, 4 * tile * sizeof(float));
  planes.Init(pipe, kCoderPlanes, tile);
  offsets.Init(pipe, 1, 4 * tile);
  TableOffsets(pipe, offsets[0], planes[0], 4 * tile, 4, 1, planes.pitch);
  const Coder coder(pipe, values, tile);

  const Share share(n);
  for (int64_t row = share.begin; row < share.end; row += tile) {
    const int32_t count = TileSize(row, share.end, tile);
    const Rows<float> rows(4 * count);
    Floats a = Load(first_in, first[4 * row], rows), b = Load(second_in, second[4 * row], rows);
    Split(planes, kNear, a, count);
    Split(planes, kOtherNear, b, count);
    first_in.FreeTensor(a);
    second_in.FreeTensor(b);
    coder.Compute(planes);
    const Floats interleaved = results.AllocTensor<float>();
    GatherBy(interleaved, planes[kNear], offsets[0], 0, 4 * count);
    VectorBarrier();
    Store(results, result[4 * row], interleaved, rows);
  }
}

// Replaces a pair of corners by their centre, and writes their distance plus the offset.
__aicore__ inline void CentreAndSize(const Planes& planes, int32_t near, int32_t size,
                                     float offset) {
  const int32_t both = 2 * planes.pitch;
  Sub(planes[size], planes[near + 2], planes[near], both);
  VectorBarrier();
  Add(planes[near], planes[near], planes[near + 2], both);
  if (offset != 0.0f) Adds(planes[size], planes[size], offset, both);
  VectorBarrier();
  Muls(planes[near], planes[near], 0.5f, both);
  VectorBarrier();
}

// Multiplies, or adds to, each of four planes by its own number.
__aicore__ inline void Scale(const Planes& planes, int32_t first, const float* factors) {
  for (int32_t i = 0; i < 4; ++i) {
    if (factors[i] != 1.0f) Muls(planes[first + i], planes[first + i], factors[i], planes.pitch);
  }
  VectorBarrier();
}

__aicore__ inline void Shift(const Planes& planes, int32_t first, const float* terms) {
  for (int32_t i = 0; i < 4; ++i) {
    if (terms[i] != 0.0f) Adds(planes[first + i], planes[first + i], terms[i], planes.pitch);
  }
  VectorBarrier();
}

}  // namespace det

#endif  // DET_BOX_CODER_H

// The shapes and tiling that encoding and decoding share.
#ifndef DET_HOST_BOX_CODER_H
#define DET_HOST_BOX_CODER_H

#include "det_host.h"

namespace det {

inline ge::graphStatus CoderShape(gert::InferShapeContext* context) {
  *context->GetOutputShape(0) = *context->GetInputShape(0);
  return ge::GRAPH_SUCCESS;
}

template <class Tiling, int kParams>
ge::graphStatus TileCoder(gert::TilingContext* context) {
  if (!Fits(InputShape(context, 0), {0, 4})) return ge::GRAPH_FAILED;
  const int64_t n = InputShape(context, 0).GetDim(0);
  if (!Fits(InputShape(context, 1), {n, 4}) || !Fits(InputShape(context, 2), {kParams})) {
    return ge::GRAPH_FAILED;
  }
  // Three double-buffered tiles of rows, ten planes and the interleaving offsets.
  constexpr int64_t kBytesPerBox = (3 * 2 * 4 + 10 + 4) * kFloat;
  constexpr int64_t kBoxesWorthACore = 256;
  const Chip chip(context);
  const int64_t cores = chip.CoresFor(n / kBoxesWorthACore);
  const int64_t most = RoundDown(chip.ub_bytes / kBytesPerBox, kRepeatFloats);
  Tiling tiling;
  tiling.set_n(n);
  tiling.set_tile(EvenTile(DivideUp(n, cores), most, kRepeatFloats));
  return Finish(context, tiling, cores);
}

}  // namespace det

#endif  // DET_HOST_BOX_CODER_H

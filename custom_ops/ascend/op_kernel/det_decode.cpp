// Anchors (N, 4) moved by deltas (N, 4), in the order of operations of csrc/common/box_coder.h.
// Parameters: four means, four stds, offset, the limit of the log ratios, the least x and y, and
// the greatest (infinite for no clipping).
#include "det_box_coder.h"

namespace det {

class Decoder {
 public:
  static constexpr int32_t kParams = 14;

  __aicore__ inline Decoder(TPipe& pipe, const GlobalTensor<float>& params, int32_t tile) {
    for (int32_t i = 0; i < 4; ++i) {
      means_[i] = params.GetValue(i);
      stds_[i] = params.GetValue(4 + i);
      bounds_[i] = params.GetValue(10 + i);
    }
    offset_ = params.GetValue(8);
    max_log_ratio_ = params.GetValue(9);
    masks_.Init(pipe, 1, 2 * tile);
  }

  __aicore__ inline void Compute(const Planes& planes) const {
    const int32_t both = 2 * planes.pitch;
    const Floats centre = planes[kOtherNear], extent = planes[kOtherFar], size = planes[kSpare];
    Scale(planes, kOtherNear, stds_);
    Shift(planes, kOtherNear, means_);
    Clamp(extent, size, -max_log_ratio_, max_log_ratio_, both);
    CentreAndSize(planes, kNear, kSpare, offset_);
    Mul(centre, centre, size, both);
    Exp(extent, extent, both);
    VectorBarrier();
    Add(centre, centre, planes[kNear], both);
    Mul(extent, extent, size, both);
    VectorBarrier();
    if (offset_ != 0.0f) {
      Adds(extent, extent, -offset_, both);
      VectorBarrier();
    }
    Muls(extent, extent, 0.5f, both);
    VectorBarrier();
    Sub(planes[kNear], centre, extent, both);
    Add(planes[kFar], centre, extent, both);
    VectorBarrier();
    for (int32_t i = 0; i < 4; ++i) {
      const float low = bounds_[i % 2], high = bounds_[2 + i % 2];
      if (high <= kLargest) Clamp(planes[i], size, low, high, planes.pitch);
    }
  }

 private:
  // A NaN stays one, whatever Mins and Maxs make of it.
  __aicore__ inline void Clamp(const Floats& values, const Floats& spare, float low, float high,
                               int32_t count) const {
    Compare(masks_[0], values, values, CMPMODE::EQ, count);
    Maxs(spare, values, low, count);
    VectorBarrier();
    Mins(spare, spare, high, count);
    VectorBarrier();
    Select(values, masks_[0], spare, values, SELMODE::VSEL_TENSOR_TENSOR_MODE, count);
    VectorBarrier();
  }

  float means_[4], stds_[4], bounds_[4], offset_, max_log_ratio_;
  Masks masks_;
};

}  // namespace det

extern "C" __global__ __aicore__ void det_decode(GM_ADDR anchors, GM_ADDR deltas, GM_ADDR params,
                                                 GM_ADDR boxes, GM_ADDR workspace, GM_ADDR tiling) {
  GET_TILING_DATA(sizes, tiling);
  det::CodeBoxes<det::Decoder>(anchors, deltas, params, boxes, sizes.n, sizes.tile);
}

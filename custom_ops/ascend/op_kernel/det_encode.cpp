// Boxes (N, 4) as deltas from anchors (N, 4), in the order of operations of
// csrc/common/box_coder.h. Parameters: four means, four stds, offset.
#include "det_box_coder.h"

namespace det {

class Encoder {
 public:
  static constexpr int32_t kParams = 9;

  __aicore__ inline Encoder(TPipe&, const GlobalTensor<float>& params, int32_t) {
    for (int32_t i = 0; i < 4; ++i) {
      minus_means_[i] = -params.GetValue(i);
      inverse_stds_[i] = 1.0f / params.GetValue(4 + i);
    }
    offset_ = params.GetValue(8);
  }

  __aicore__ inline void Compute(const Planes& planes) const {
    const int32_t both = 2 * planes.pitch;
    CentreAndSize(planes, kNear, kSpare, offset_);
    CentreAndSize(planes, kOtherNear, kFar, offset_);
    Sub(planes[kNear], planes[kOtherNear], planes[kNear], both);
    Div(planes[kFar], planes[kFar], planes[kSpare], both);
    VectorBarrier();
    Div(planes[kNear], planes[kNear], planes[kSpare], both);
    Ln(planes[kFar], planes[kFar], both);
    VectorBarrier();
    Shift(planes, kNear, minus_means_);
    Scale(planes, kNear, inverse_stds_);
  }

 private:
  float minus_means_[4], inverse_stds_[4], offset_;
};

}  // namespace det

extern "C" __global__ __aicore__ void det_encode(GM_ADDR anchors, GM_ADDR boxes, GM_ADDR params,
                                                 GM_ADDR deltas, GM_ADDR workspace,
                                                 GM_ADDR tiling) {
  GET_TILING_DATA(sizes, tiling);
  det::CodeBoxes<det::Encoder>(anchors, boxes, params, deltas, sizes.n, sizes.tile);
}

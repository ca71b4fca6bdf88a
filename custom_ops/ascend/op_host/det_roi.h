// The sizes that ROIAlign and its backward share.
#ifndef DET_HOST_ROI_H
#define DET_HOST_ROI_H

#include "det_host.h"

namespace det {

constexpr int64_t kSlabStep = 16;  // A block of float16.

struct RoiSizes {
  RoiSizes(const gert::Shape& features, int64_t rois, int64_t bins_down, int64_t bins_across)
      : count(rois),
        batch(features.GetDim(0)),
        height(features.GetDim(1)),
        width(features.GetDim(2)),
        channels(features.GetDim(3)),
        pooled_h(bins_down),
        pooled_w(bins_across) {}

  // Channels taken at once: up to 256, and fewer if a row of bins would pass 16 KiB.
  int64_t Slab() const {
    const int64_t most = RoundDown(Least(256, 4096 / pooled_w), kSlabStep);
    return EvenTile(channels, Greatest(most, kSlabStep), kSlabStep);
  }

  // Of the tap lists of both axes, for windows of this many pixels together.
  int64_t TapBytes(int64_t pixels) const {
    return (2 * pixels + (2 * 6 + 1) * (pooled_h + pooled_w)) * kFloat;
  }

  template <class Tiling>
  void Fill(Tiling& tiling) const {
    tiling.set_count(count);
    tiling.set_channels(channels);
    tiling.set_batch(batch);
    tiling.set_height(height);
    tiling.set_width(width);
    tiling.set_pooled_h(pooled_h);
    tiling.set_pooled_w(pooled_w);
    tiling.set_slab(Slab());
  }

  int64_t count, batch, height, width, channels, pooled_h, pooled_w;
};

}  // namespace det

#endif  // DET_HOST_ROI_H

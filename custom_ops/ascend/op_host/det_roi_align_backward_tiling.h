#ifndef DET_ROI_ALIGN_BACKWARD_TILING_H
#define DET_ROI_ALIGN_BACKWARD_TILING_H

#include "register/tilingdata_base.h"

namespace optiling {

BEGIN_TILING_DATA_DEF(DetRoiAlignBackwardTiling)
TILING_DATA_FIELD_DEF(int64_t, count);
TILING_DATA_FIELD_DEF(int64_t, channels);
TILING_DATA_FIELD_DEF(int32_t, batch);
TILING_DATA_FIELD_DEF(int32_t, height);
TILING_DATA_FIELD_DEF(int32_t, width);
TILING_DATA_FIELD_DEF(int32_t, pooled_h);
TILING_DATA_FIELD_DEF(int32_t, pooled_w);
TILING_DATA_FIELD_DEF(int32_t, slab);  // channels, a multiple of 16
TILING_DATA_FIELD_DEF(int32_t, patch_h);
TILING_DATA_FIELD_DEF(int32_t, patch_w);
TILING_DATA_FIELD_DEF(int32_t, chunk);  // RoIs searched at once
END_TILING_DATA_DEF;

REGISTER_TILING_DATA_CLASS(DetRoiAlignBackward, DetRoiAlignBackwardTiling)

}  // namespace optiling

#endif  // DET_ROI_ALIGN_BACKWARD_TILING_H

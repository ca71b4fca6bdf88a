#ifndef DET_GRID_ANCHORS_TILING_H
#define DET_GRID_ANCHORS_TILING_H

#include "register/tilingdata_base.h"

namespace optiling {

BEGIN_TILING_DATA_DEF(DetGridAnchorsTiling)
TILING_DATA_FIELD_DEF(int64_t, height);
TILING_DATA_FIELD_DEF(int64_t, width);
TILING_DATA_FIELD_DEF(int32_t, anchors);  // in a cell
TILING_DATA_FIELD_DEF(int32_t, cells);    // in a strip
END_TILING_DATA_DEF;

REGISTER_TILING_DATA_CLASS(DetGridAnchors, DetGridAnchorsTiling)

}  // namespace optiling

#endif  // DET_GRID_ANCHORS_TILING_H

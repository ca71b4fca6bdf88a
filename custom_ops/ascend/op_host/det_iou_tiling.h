#ifndef DET_IOU_TILING_H
#define DET_IOU_TILING_H

#include "register/tilingdata_base.h"

namespace optiling {

BEGIN_TILING_DATA_DEF(DetIouTiling)
TILING_DATA_FIELD_DEF(int64_t, n);
TILING_DATA_FIELD_DEF(int64_t, m);
TILING_DATA_FIELD_DEF(int32_t, chunk);    // rows loaded at once
TILING_DATA_FIELD_DEF(int32_t, rows);     // of a tile
TILING_DATA_FIELD_DEF(int32_t, columns);  // of a tile
END_TILING_DATA_DEF;

REGISTER_TILING_DATA_CLASS(DetIou, DetIouTiling)

}  // namespace optiling

#endif  // DET_IOU_TILING_H

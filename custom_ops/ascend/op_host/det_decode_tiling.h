#ifndef DET_DECODE_TILING_H
#define DET_DECODE_TILING_H

#include "register/tilingdata_base.h"

namespace optiling {

BEGIN_TILING_DATA_DEF(DetDecodeTiling)
TILING_DATA_FIELD_DEF(int64_t, n);
TILING_DATA_FIELD_DEF(int32_t, tile);  // boxes, a multiple of 64
END_TILING_DATA_DEF;

REGISTER_TILING_DATA_CLASS(DetDecode, DetDecodeTiling)

}  // namespace optiling

#endif  // DET_DECODE_TILING_H

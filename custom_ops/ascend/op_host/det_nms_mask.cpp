#include "det_host.h"
#include "det_nms_mask_tiling.h"

namespace det {

static ge::graphStatus NmsMaskShape(gert::InferShapeContext* context) {
  *context->GetOutputShape(0) = *context->GetInputShape(1);
  return ge::GRAPH_SUCCESS;
}

static ge::graphStatus NmsMaskType(gert::InferDataTypeContext* context) {
  return context->SetOutputDataType(0, ge::DT_INT32);
}

static ge::graphStatus TileNmsMask(gert::TilingContext* context) {
  const int64_t n = InputShape(context, 1).GetShapeSize();
  if (!Fits(InputShape(context, 0), {n, 4}) || !Fits(InputShape(context, 1), {n}) ||
      !Fits(InputShape(context, 2), {1})) {
    return ge::GRAPH_FAILED;
  }
  // A double buffer of rows, earlier results, the result, and twelve planes.
  constexpr int64_t kBytesPerBox = (2 * 4 + 1 + 1 + 12) * kFloat;
  const Chip chip(context);
  const int64_t most = RoundDown(chip.ub_bytes / kBytesPerBox, kRepeatFloats);
  optiling::DetNmsMaskTiling tiling;
  tiling.set_n(n);
  tiling.set_tile(Least(RoundUp(n, kRepeatFloats), most));
  return Finish(context, tiling, chip.CoresFor(n / kRepeatFloats));
}

}  // namespace det

namespace ops {

class DetNmsMask : public OpDef {
 public:
  explicit DetNmsMask(const char* name) : OpDef(name) {
    det::Declare(Input("boxes"));
    det::Declare(Input("groups"), {ge::DT_INT32});
    det::Declare(Input("params"));
    det::Declare(Output("keep"), {ge::DT_INT32});
    SetInferShape(det::NmsMaskShape).SetInferDataType(det::NmsMaskType);
    det::RunOn(AICore(), det::TileNmsMask);
  }
};

OP_ADD(DetNmsMask);

}  // namespace ops

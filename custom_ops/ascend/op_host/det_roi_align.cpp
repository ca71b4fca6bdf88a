#include "det_roi.h"
#include "det_roi_align_tiling.h"

namespace det {

static ge::graphStatus RoiAlignShape(gert::InferShapeContext* context) {
  const gert::Shape* bins = context->GetInputShape(2);
  *context->GetOutputShape(0) =
      gert::Shape({context->GetInputShape(1)->GetDim(0), bins->GetDim(0), bins->GetDim(1),
                   context->GetInputShape(0)->GetDim(3)});
  return ge::GRAPH_SUCCESS;
}

static ge::graphStatus TileRoiAlign(gert::TilingContext* context) {
  const gert::Shape &features = InputShape(context, 0), &rois = InputShape(context, 1),
                    &bins = InputShape(context, 2);
  if (!Fits(features, {0, 0, 0, 0}) || !Fits(rois, {0, 5}) || !Fits(bins, {0, 0}) ||
      !Fits(InputShape(context, 3), {3})) {
    return ge::GRAPH_FAILED;
  }
  const RoiSizes sizes(features, rois.GetDim(0), bins.GetDim(0), bins.GetDim(1));
  const Chip chip(context);
  // A row of bins takes two floats a value, and a line three. That holds for float16 too, where
  // the double buffers are half the size and each has a widened copy.
  const int64_t pixel = sizes.Slab() * kFloat;
  const int64_t room =
      chip.ub_bytes - sizes.TapBytes(sizes.height + sizes.width) - 2 * sizes.pooled_w * pixel;
  const int64_t line = Least(room / (3 * pixel), sizes.width);
  if (line < 1) return ge::GRAPH_FAILED;
  optiling::DetRoiAlignTiling tiling;
  sizes.Fill(tiling);
  tiling.set_line(line);
  return Finish(context, tiling,
                chip.CoresFor(sizes.count * DivideUp(sizes.channels, sizes.Slab())));
}

}  // namespace det

namespace ops {

class DetRoiAlign : public OpDef {
 public:
  explicit DetRoiAlign(const char* name) : OpDef(name) {
    det::Declare(Input("features"), {ge::DT_FLOAT, ge::DT_FLOAT16});
    det::Declare(Input("rois"), {ge::DT_FLOAT, ge::DT_FLOAT});
    det::Declare(Input("bins"), {ge::DT_FLOAT, ge::DT_FLOAT});
    det::Declare(Input("params"), {ge::DT_FLOAT, ge::DT_FLOAT});
    det::Declare(Output("pooled"), {ge::DT_FLOAT, ge::DT_FLOAT16});
    SetInferShape(det::RoiAlignShape).SetInferDataType(det::TypeOfFirstInput);
    det::RunOn(AICore(), det::TileRoiAlign);
  }
};

OP_ADD(DetRoiAlign);

}  // namespace ops

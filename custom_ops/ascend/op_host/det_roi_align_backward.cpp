#include <cmath>

#include "det_roi.h"
#include "det_roi_align_backward_tiling.h"

namespace det {

static ge::graphStatus RoiAlignBackwardShape(gert::InferShapeContext* context) {
  *context->GetOutputShape(0) = *context->GetInputShape(2);
  return ge::GRAPH_SUCCESS;
}

static ge::graphStatus TileRoiAlignBackward(gert::TilingContext* context) {
  const gert::Shape &grad = InputShape(context, 0), &rois = InputShape(context, 1),
                    &features = InputShape(context, 2);
  if (!Fits(features, {0, 0, 0, 0}) || !Fits(rois, {0, 5}) ||
      !Fits(grad, {rois.GetDim(0), 0, 0, features.GetDim(3)}) ||
      !Fits(InputShape(context, 3), {3})) {
    return ge::GRAPH_FAILED;
  }
  constexpr int64_t kMaxChunk = 2048, kMaxSide = 32, kRoiBatch = 256;
  const RoiSizes sizes(features, rois.GetDim(0), grad.GetDim(1), grad.GetDim(2));
  const Chip chip(context);
  const int64_t pixel = sizes.Slab() * kFloat;
  const int64_t chunk = EvenTile(sizes.count, kMaxChunk, kRepeatFloats);
  // A double buffer for bins or RoIs, the RoIs' five planes, two of scratch, and the taps.
  const int64_t room = chip.ub_bytes -
                       2 * Greatest(sizes.pooled_w * pixel, kRoiBatch * 5 * kFloat) -
                       (5 * chunk + 2 * kRoiBatch) * kFloat - sizes.TapBytes(2 * kMaxSide);
  // What is left holds two patches and one line. Square patches cut the fewest RoIs.
  const int64_t pixels = room / pixel;
  if (pixels < 3) return ge::GRAPH_FAILED;
  const int64_t side = Least(static_cast<int64_t>(std::sqrt(pixels / 2.0)), kMaxSide);
  const int64_t patch_w = EvenTile(sizes.width, side);
  const int64_t patch_h = EvenTile(sizes.height, Least((pixels / patch_w - 1) / 2, kMaxSide));
  optiling::DetRoiAlignBackwardTiling tiling;
  sizes.Fill(tiling);
  tiling.set_patch_h(patch_h);
  tiling.set_patch_w(patch_w);
  tiling.set_chunk(chunk);
  const int64_t patches = DivideUp(sizes.height, patch_h) * DivideUp(sizes.width, patch_w);
  return Finish(context, tiling,
                chip.CoresFor(sizes.batch * patches * DivideUp(sizes.channels, sizes.Slab())));
}

}  // namespace det

namespace ops {

class DetRoiAlignBackward : public OpDef {
 public:
  explicit DetRoiAlignBackward(const char* name) : OpDef(name) {
    det::Declare(Input("grad"), {ge::DT_FLOAT, ge::DT_FLOAT});
    det::Declare(Input("rois"), {ge::DT_FLOAT, ge::DT_FLOAT});
    det::Declare(Input("features"), {ge::DT_FLOAT, ge::DT_FLOAT16});
    det::Declare(Input("params"), {ge::DT_FLOAT, ge::DT_FLOAT});
    det::Declare(Output("result"), {ge::DT_FLOAT, ge::DT_FLOAT});
    SetInferShape(det::RoiAlignBackwardShape).SetInferDataType(det::TypeOfFirstInput);
    det::RunOn(AICore(), det::TileRoiAlignBackward);
  }
};

OP_ADD(DetRoiAlignBackward);

}  // namespace ops

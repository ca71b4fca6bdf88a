#include "det_host.h"
#include "det_iou_tiling.h"

namespace det {

static ge::graphStatus IouShape(gert::InferShapeContext* context) {
  *context->GetOutputShape(0) =
      gert::Shape({context->GetInputShape(0)->GetDim(0), context->GetInputShape(1)->GetDim(0)});
  return ge::GRAPH_SUCCESS;
}

static ge::graphStatus TileIou(gert::TilingContext* context) {
  const gert::Shape &a = InputShape(context, 0), &b = InputShape(context, 1);
  // The gap between the rows of a copy is a 32-bit count of bytes.
  constexpr int64_t kMaxColumns = int64_t(1) << 30;
  if (!Fits(a, {0, 4}) || !Fits(b, {0, 4}) || !Fits(InputShape(context, 2), {2}) ||
      b.GetDim(0) > kMaxColumns) {
    return ge::GRAPH_FAILED;
  }
  constexpr int64_t kMaxBoxes = 512, kPairsWorthACore = 4096;
  const int64_t n = a.GetDim(0), m = b.GetDim(0);
  const bool narrow = m < kRepeatFloats;
  const Chip chip(context);
  const int64_t columns = narrow ? m : EvenTile(m, kMaxBoxes, 8), items = DivideUp(m, columns) * n;
  const int64_t cores = chip.CoresFor(Least(items, n * m / kPairsWorthACore));
  const int64_t most_rows = Least(Least(n, DivideUp(items, cores)), kMaxBoxes);
  // Boxes take a double buffer of rows and two sets of five planes. Pairs take five planes and a
  // double buffer of results, and six more planes when narrow.
  const int64_t room = chip.ub_bytes - kMaxBoxes * (2 * 4 + 2 * 5) * kFloat;
  const int64_t pairs = RoundDown(room / ((narrow ? 13 : 7) * kFloat), kRepeatFloats);
  const int64_t rows = Least(most_rows, pairs / columns);
  optiling::DetIouTiling tiling;
  tiling.set_n(n);
  tiling.set_m(m);
  tiling.set_chunk(most_rows < kMaxBoxes ? most_rows : RoundDown(most_rows, rows));
  tiling.set_rows(rows);
  tiling.set_columns(columns);
  return Finish(context, tiling, cores);
}

}  // namespace det

namespace ops {

class DetIou : public OpDef {
 public:
  explicit DetIou(const char* name) : OpDef(name) {
    det::Declare(Input("a"));
    det::Declare(Input("b"));
    det::Declare(Input("params"));
    det::Declare(Output("iou"));
    SetInferShape(det::IouShape).SetInferDataType(det::TypeOfFirstInput);
    det::RunOn(AICore(), det::TileIou);
  }
};

OP_ADD(DetIou);

}  // namespace ops

#include "det_box_coder.h"
#include "det_decode_tiling.h"

namespace ops {

class DetDecode : public OpDef {
 public:
  explicit DetDecode(const char* name) : OpDef(name) {
    det::Declare(Input("anchors"));
    det::Declare(Input("deltas"));
    det::Declare(Input("params"));
    det::Declare(Output("boxes"));
    SetInferShape(det::CoderShape).SetInferDataType(det::TypeOfFirstInput);
    det::RunOn(AICore(), det::TileCoder<optiling::DetDecodeTiling, 14>);
  }
};

OP_ADD(DetDecode);

}  // namespace ops

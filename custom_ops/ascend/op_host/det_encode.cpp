#include "det_box_coder.h"
#include "det_encode_tiling.h"

namespace ops {

class DetEncode : public OpDef {
 public:
  explicit DetEncode(const char* name) : OpDef(name) {
    det::Declare(Input("anchors"));
    det::Declare(Input("boxes"));
    det::Declare(Input("params"));
    det::Declare(Output("deltas"));
    SetInferShape(det::CoderShape).SetInferDataType(det::TypeOfFirstInput);
    det::RunOn(AICore(), det::TileCoder<optiling::DetEncodeTiling, 9>);
  }
};

OP_ADD(DetEncode);

}  // namespace ops

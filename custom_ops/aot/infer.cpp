// Shape inference for graphs whose input sizes are not known until they run. MindSpore looks for
// `<entry point>InferShape`, and expects a list of shapes only from an op with several outputs.
#include "aot/aot.h"
#include "ops/plan.h"

namespace frcnn::aot {
namespace {

using Dims = std::vector<int64_t>;

std::vector<Dims> output_shapes(OpId op, int inputs, int* ranks, int64_t** shapes) {
  Plan plan;
  for (int i = 0; i < inputs; ++i) {
    plan.inputs.push_back({nullptr, DType::kFloat32, Shape(shapes[i], ranks[i])});
  }
  StoredOptions options({nullptr, DType::kOther, Shape(shapes[inputs], ranks[inputs])});
  invoke(op, options, plan);
  std::vector<Dims> result;
  for (const Tensor& output : plan.outputs) {
    result.emplace_back(output.shape.dims, output.shape.dims + output.shape.rank);
  }
  return result;
}

}  // namespace

#ifdef __clang__
#pragma clang diagnostic ignored "-Wreturn-type-c-linkage"
#endif

#define FRCNN_ONE_OUTPUT(name, inputs)                                            \
  extern "C" Dims frcnn_##name##InferShape(int* ranks, int64_t** shapes, void*) { \
    return output_shapes(OpId::name, inputs, ranks, shapes)[0];                   \
  }
#define FRCNN_OUTPUTS(name, inputs)                                                            \
  extern "C" std::vector<Dims> frcnn_##name##InferShape(int* ranks, int64_t** shapes, void*) { \
    return output_shapes(OpId::name, inputs, ranks, shapes);                                   \
  }

FRCNN_ONE_OUTPUT(box_iou, 2)
FRCNN_ONE_OUTPUT(encode_boxes, 2)
FRCNN_ONE_OUTPUT(decode_boxes, 2)
FRCNN_ONE_OUTPUT(check_valid, 2)
FRCNN_ONE_OUTPUT(roi_align, 2)
FRCNN_ONE_OUTPUT(roi_align_backward, 3)
FRCNN_OUTPUTS(nms_with_mask, 1)
FRCNN_OUTPUTS(random_choice, 2)

}  // namespace frcnn::aot

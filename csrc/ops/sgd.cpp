#include "common/sgd.h"

#include "ops/call.h"

namespace frcnn::bind {
namespace {

// An input, of any shape.
Tensor floats(Call& call, const char* name) {
  if (call.tensors.peek(name).type != DType::kFloat32) {
    throw WrongType(std::string(name) + " must be float32");
  }
  return call.tensors.take(name, DType::kFloat32);
}

Tensor in_place(Call& call, const char* name) {
  const Tensor tensor = floats(call, name);
  if (tensor.data == call.tensors.peek(name).data) return tensor;
  reject(std::string(name) + " must be contiguous, as it is updated in place");
}

float* like(const char* name, const Tensor& tensor, const Tensor& weights) {
  if (tensor.shape.text() != weights.shape.text()) {
    reject(std::string(name) + " must have shape " + weights.shape.text() + ", got " +
           tensor.shape.text());
  }
  return static_cast<float*>(tensor.data);
}

void bind_update(Call& call, SgdUpdateArgs& x, float** squares) {
  const Tensor weights = in_place(call, "weights");
  x.weights = static_cast<float*>(weights.data);
  x.n = weights.shape.size();
  x.velocity = like("velocity", in_place(call, "velocity"), weights);
  if (squares) *squares = like("squares", in_place(call, "squares"), weights);
  x.gradient = like("gradient", floats(call, "gradient"), weights);
  x.factors = call.input<float>("factors", {squares ? 6 : 4});
  if (float* unused = call.output<float>({1})) *unused = 0;
}

}  // namespace

FRCNN_OP(sum_of_squares, SumOfSquaresArgs) {
  const Tensor values = floats(call, "values");
  x.values = static_cast<const float*>(values.data);
  x.n = values.shape.size();
  x.sum = call.output<float>({1});
}

FRCNN_OP(sgd_update, SgdUpdateArgs) { bind_update(call, x, nullptr); }

FRCNN_OP(adamw_update, AdamwUpdateArgs) { bind_update(call, x, &x.squares); }

}  // namespace frcnn::bind

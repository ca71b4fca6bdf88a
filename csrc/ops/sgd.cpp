#include "ops/call.h"

namespace frcnn::bind {
namespace {

// The next input, of any shape. Converting it would make an update land in a copy.
Tensor floats(Call& call, const char* name) {
  if (call.tensors.peek(0).type != DType::kFloat32) {
    throw WrongType(std::string(name) + " must be float32");
  }
  return call.tensors.take(name, DType::kFloat32);
}

float* floats_like(Call& call, const char* name, const Tensor& weights) {
  const Tensor tensor = floats(call, name);
  if (tensor.shape.text() != weights.shape.text()) {
    reject(std::string(name) + " must have shape " + weights.shape.text() + ", got " +
           tensor.shape.text());
  }
  return static_cast<float*>(tensor.data);
}

}  // namespace

void sum_of_squares(Call& call, SumOfSquaresArgs& x) {
  const Tensor values = floats(call, "values");
  x.values = static_cast<const float*>(values.data);
  x.n = values.shape.size();
  x.sum = call.output<float>({1});
}

void sgd_update(Call& call, SgdUpdateArgs& x) {
  const Tensor weights = floats(call, "weights");
  x.weights = static_cast<float*>(weights.data);
  x.n = weights.shape.size();
  x.velocity = floats_like(call, "velocity", weights);
  x.gradient = floats_like(call, "gradient", weights);
  x.factors = call.input<float>("factors", {4});
  call.output<float>({1});  // Never written: a MindSpore operator must have an output.
}

}  // namespace frcnn::bind

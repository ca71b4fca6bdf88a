#include "aot/cuda/scratch.h"

#include <algorithm>

#include "cuda/kernels.h"
#include "ops/plan.h"

namespace frcnn::aot {
namespace {

struct ScratchPlan final : Plan {
  ScratchPlan() : Plan(true) {}

  void execute(OpId op, const void* args) override {
    for (const Tensor& input : inputs) {
      const int64_t* dims = input.shape.dims;
      if (std::any_of(dims, dims + input.shape.rank, [](int64_t dim) { return dim < 0; })) return;
    }
    cuda::Launcher measured;
    run_on(measured, op, args);
    bytes = measured.bytes();
  }

  int64_t bytes = -1;
};

}  // namespace

void run_on(cuda::Launcher& gpu, OpId op, const void* args) {
#define FRCNN_RUN(name, Args) \
  if (op == OpId::name) return cuda::name(*static_cast<const Args*>(args), gpu);
  FRCNN_CUDA_OPS(FRCNN_RUN)
  reject(op_names()[int(op)] + " has no CUDA kernel");
}

std::vector<Shape> output_shapes(OpId op, const Arguments& inputs) {
  ScratchPlan plan;
  for (int i = 0; i < inputs.count - 1; ++i) {
    plan.inputs.push_back(inputs[i]);
    plan.inputs.back().data = &plan;  // Never read, but null would mean that the input is absent.
  }
  StoredOptions options(inputs[inputs.count - 1]);
  invoke(op, options, plan);
  std::vector<Shape> shapes;
  for (const Tensor& output : plan.outputs) shapes.push_back(output.shape);
  shapes.push_back({plan.bytes});
  return shapes;
}

}  // namespace frcnn::aot

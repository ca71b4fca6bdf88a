// MindSpore's entry points on the GPU, `frcnn_cuda_<op>`. After an op's outputs comes one more, of
// type uint8, for scratch. A C++ exception reaches MindSpore's caller with its message.
#include <algorithm>
#include <numeric>

#include "aot/cuda/scratch.h"
#include "cuda/kernels.h"

namespace frcnn::aot {
namespace {

constexpr int64_t kWidestAccess = 16;

// Rows are read as vectors. Any slice along the first axis of an allocation is aligned for that.
void* aligned(const char* name, void* data, DType type, const Shape& shape) {
  const int64_t row = type_size(type) * (shape.rank > 1 ? shape.dims[shape.rank - 1] : 1);
  const int64_t needed = std::gcd(row, kWidestAccess);
  if (shape.size() == 0 || reinterpret_cast<uintptr_t>(data) % needed == 0) return data;
  reject(std::string(name) + " must be aligned to " + std::to_string(needed) + " bytes");
}

class CudaTensors final : public GivenTensors {
 public:
  CudaTensors(const Arguments& arguments, void* stream)
      : GivenTensors(arguments), stream_(static_cast<cudaStream_t>(stream)) {}

  bool has_bfloat16() const override { return true; }

  Tensor take(const char* name, DType type) override {
    const Tensor tensor = GivenTensors::take(name, type);
    if (type != DType::kOther) aligned(name, tensor.data, type, tensor.shape);
    return tensor;
  }

  void* make(DType type, const Shape& shape) override {
    return aligned("an output", GivenTensors::make(type, shape), type, shape);
  }

  void execute(OpId op, const void* args) override {
    cuda::Launcher measured;
    run_on(measured, op, args);
    const Tensor scratch = next_output();
    const int64_t given = scratch.shape.size() * type_size(scratch.type);
    if (given < measured.bytes()) {
      reject("the scratch must have " + std::to_string(measured.bytes()) + " bytes, got " +
             std::to_string(given));
    }
    aligned("the scratch", scratch.data, DType::kUInt8, {measured.bytes(), kWidestAccess});
    cuda::Launcher gpu(measured, scratch.data, stream_);
    run_on(gpu, op, args);
  }

 private:
  cudaStream_t stream_;
};

// Shape inference sees no types. float32 needs the most scratch.
std::vector<std::vector<int64_t>> infer(OpId op, int inputs, int* ranks, int64_t** shapes) {
  std::vector<void*> data(inputs + 1);
  std::vector<const char*> types(inputs + 1, "float32");
  std::vector<std::vector<int64_t>> result;
  for (const Shape& shape :
       output_shapes(op, {inputs + 1, data.data(), ranks, shapes, types.data()})) {
    result.emplace_back(shape.dims, shape.dims + shape.rank);
  }
  if (result.back()[0] == 0) result.back()[0] = 1;  // As in frcnn/ops/custom.py.
  return result;
}

}  // namespace

#define FRCNN_ENTRY(name, Args)                                                          \
  extern "C" int frcnn_cuda_##name(int count, void** data, int* ranks, int64_t** shapes, \
                                   const char** types, void* stream, void*) {            \
    CudaTensors({count, data, ranks, shapes, types}, stream).run(OpId::name);            \
    return 0;                                                                            \
  }
FRCNN_CUDA_OPS(FRCNN_ENTRY)

#ifdef __clang__
#pragma clang diagnostic ignored "-Wreturn-type-c-linkage"
#endif

// For graphs whose input sizes are not known until they run. See ../infer.cpp.
#define FRCNN_INFER(name, inputs)                                             \
  extern "C" std::vector<std::vector<int64_t>> frcnn_cuda_##name##InferShape( \
      int* ranks, int64_t** shapes, void*) {                                  \
    return infer(OpId::name, inputs, ranks, shapes);                          \
  }
FRCNN_INFER(box_iou, 2)
FRCNN_INFER(encode_boxes, 2)
FRCNN_INFER(decode_boxes, 2)
FRCNN_INFER(check_valid, 2)
FRCNN_INFER(roi_align, 2)
FRCNN_INFER(roi_align_backward, 3)
FRCNN_INFER(nms_with_mask, 1)
FRCNN_INFER(random_choice, 2)

}  // namespace frcnn::aot

// MindSpore's AOT calling convention. An op takes its inputs, one tensor for its options, and its
// outputs. No MindSpore header is involved, so an upgrade of MindSpore needs no rebuild.
//
// The options tensor has one of two forms:
//   - float64 of shape (n,), in host memory: the options in order, then one unused element;
//   - empty, of shape (0, a, b): a handle from register_options(). This form serves callers that
//     see shapes but no data, which are shape inference and the host side of a GPU launch.
#pragma once

#include "ops/call.h"

namespace frcnn::aot {

struct Arguments {
  int count;
  void** data;
  int* ranks;
  int64_t** shapes;
  const char** types;

  Tensor operator[](int index) const;
};

// The shape of the handle. It is a hash of the values, so it cannot name other options.
Shape register_options(const std::vector<double>& values);

class StoredOptions final : public Options {
 public:
  explicit StoredOptions(const Tensor& tensor);
  void read(const char* name, double* values, int count) override;
  int choose(const char* name, Words words) override;

 private:
  const double *next_, *end_;
};

// Tensors that the caller has already converted and allocated. A back end adds execute().
class GivenTensors : public Tensors {
 public:
  explicit GivenTensors(const Arguments& arguments);
  Tensor peek(int ahead) override;
  Tensor take(const char* name, DType type) override;
  void* make(DType type, const Shape& shape) override;

  void run(OpId op);
  // The next output as it was given, for scratch that a back end adds after the op's outputs.
  Tensor next_output();

 private:
  Arguments arguments_;
  int options_, input_ = 0, output_;
};

void run_on_cpu(OpId op, const Arguments& arguments);

}  // namespace frcnn::aot

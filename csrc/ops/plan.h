// Runs an op's checks on shapes and types alone, and records what a real call would need.
#pragma once

#include "ops/call.h"

namespace frcnn {

class Plan : public Tensors {
 public:
  explicit Plan(bool bfloat16 = false) : bfloat16_(bfloat16) {}
  virtual ~Plan() = default;

  Tensor peek(int ahead) override {
    if (taken_ + ahead >= inputs.size()) reject("too few inputs");
    return inputs[taken_ + ahead];
  }
  Tensor take(const char*, DType type) override {
    peek(0);
    Tensor& input = inputs[taken_++];
    if (type != DType::kOther) input.type = type;
    return input;
  }
  void* make(DType type, const Shape& shape) override {
    outputs.push_back({nullptr, type, shape});
    return nullptr;
  }
  void execute(OpId, const void*) override {}
  bool has_bfloat16() const override { return bfloat16_; }

  // Given before the call. Afterwards each has the type that the op wants.
  std::vector<Tensor> inputs;
  std::vector<Tensor> outputs;

 private:
  size_t taken_ = 0;
  bool bfloat16_;
};

}  // namespace frcnn

// An op's tensors as NumPy arrays: converts the inputs, allocates the outputs and runs on the CPU.
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/stl.h>

#include <algorithm>

#include "ops/call.h"
#include "runtime/memory.h"
#include "runtime/targets.h"

namespace frcnn {

namespace py = pybind11;

class Arrays final : public Tensors {
 public:
  explicit Arrays(const py::tuple& inputs) : inputs_(inputs) {}

  Tensor peek(int ahead) override {
    const py::handle input = at(taken_ + ahead);
    if (py::isinstance<py::array>(input)) return describe(py::reinterpret_borrow<py::array>(input));
    const py::array array = py::array::ensure(input);
    return array ? describe(array) : Tensor{nullptr, DType::kOther, {}};
  }

  Tensor take(const char* name, DType type) override {
    py::object& held = held_[taken_];
    const py::handle input = at(taken_++);
    if (type == DType::kOther) return {nullptr, type, shape_from(name, input)};
    if (py::isinstance<py::array>(input)) {
      const auto array = py::reinterpret_borrow<py::array>(input);
      const Tensor tensor = describe(array);
      const bool aligned = reinterpret_cast<uintptr_t>(tensor.data) % type_size(type) == 0;
      if (tensor.type == type && aligned && array.flags() & py::array::c_style) return use(tensor);
    }
    held = py::module_::import("frcnn.kernels.convert").attr("convert")(name, input, dtype(type));
    return use(describe(py::reinterpret_borrow<py::array>(held)));
  }

  void* make(DType type, const Shape& shape) override {
    const int64_t bytes = shape.size() * type_size(type);
    py::array::ShapeContainer dims(shape.dims, shape.dims + shape.rank);
    py::object& output = outputs_[made_++];
    elements_ += shape.size();
    if (bytes < kPooledBytes) {
      output = py::array(dtype(type), std::move(dims));
    } else {
      void* block = acquire(size_t(bytes));
      output = py::array(dtype(type), std::move(dims), block, py::capsule(block, release));
    }
    return py::reinterpret_borrow<py::array>(output).mutable_data();
  }

  void execute(OpId op, const void* args) override {
    const Kernel kernel = cpu_kernel(op);
    if (elements_ < kBriefCall) return kernel(args);
    py::gil_scoped_release unlocked;
    kernel(args);
  }

  py::object result() {
    if (made_ == 1) return outputs_[0];
    py::tuple all(made_);
    for (size_t i = 0; i < made_; ++i) all[i] = outputs_[i];
    return std::move(all);
  }

 private:
  static constexpr size_t kMaxTensors = 3 * kMaxLevels;
  static constexpr int64_t kPooledBytes = 256 << 10;
  static constexpr int64_t kBriefCall = 1024;  // Elements. Such a call ends before a thread wakes.

  static py::dtype dtype(DType type) {
    constexpr int kNumPyNumbers[] = {11, 23, -1, 5, 7, 0, 2};
    return py::dtype(kNumPyNumbers[int(type)]);
  }

  static Tensor describe(const py::array& array) {
    const py::dtype type = array.dtype();
    const auto size = type.itemsize();
    DType found = DType::kOther;
    switch (type.byteorder() == '>' ? 0 : type.kind()) {
      case 'f':
        found = size == 4 ? DType::kFloat32 : size == 2 ? DType::kFloat16 : found;
        break;
      case 'i':
        found = size == 4 ? DType::kInt32 : size == 8 ? DType::kInt64 : found;
        break;
      case 'u':
        found = size == 1 ? DType::kUInt8 : found;
        break;
      case 'b':
        found = DType::kBool;
    }
    return {const_cast<void*>(array.data()), found, Shape(array.shape(), array.ndim())};
  }

  static Shape shape_from(const char* name, py::handle value) {
    try {
      const auto dims = value.cast<std::vector<int64_t>>();
      const auto is_size = [](int64_t dim) { return dim >= 0; };
      if (std::all_of(dims.begin(), dims.end(), is_size)) return Shape(dims.data(), dims.size());
    } catch (const py::cast_error&) {
    }
    reject(std::string(name) + " must be a shape, got " +
           std::string(py::repr(value)).substr(0, 80));
  }

  py::handle at(size_t index) const {
    if (index >= std::min(inputs_.size(), kMaxTensors - 1)) reject("too few inputs");
    return PyTuple_GET_ITEM(inputs_.ptr(), index);
  }

  const Tensor& use(const Tensor& tensor) {
    elements_ += tensor.shape.size();
    return tensor;
  }

  const py::tuple& inputs_;
  py::object held_[kMaxTensors], outputs_[kMaxTensors];
  size_t taken_ = 0, made_ = 0;
  int64_t elements_ = 0;
};

}  // namespace frcnn

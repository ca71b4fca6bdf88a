// An op's tensors as NumPy arrays: converts the inputs, allocates the outputs and runs on the CPU.
#pragma once

#include <cxxabi.h>
#include <pybind11/numpy.h>
#include <pybind11/stl.h>
#include <unistd.h>

#include <algorithm>

#include "python/options.h"
#include "runtime/memory.h"
#include "runtime/targets.h"

namespace frcnn {

// When the interpreter exits, it ends each daemon thread that asks for the GIL by unwinding its
// stack. That would drop references with no GIL, so the thread sleeps until the process ends.
template <class Body>
auto sleeping_at_exit(const Body& body) {
  try {
    return body();
  } catch (abi::__forced_unwind&) {
    while (true) pause();
  }
}

class Arrays final : public Tensors {
 public:
  // `convert(name, value, dtype)` makes an array of what cannot be read as it is.
  Arrays(DictOptions& arguments, py::handle convert) : arguments_(arguments), convert_(convert) {}

  int64_t count(const char* name) override {
    const Py_ssize_t length = DictOptions::length_of(arguments_[name]);
    if (length >= 0) return length;
    throw WrongType(std::string(name) + " must be a list, got " + arguments_.text(name));
  }

  Tensor peek(Name name) override {
    const py::object input = at(name);
    const py::array array = py::isinstance<py::array>(input)
                                ? py::reinterpret_borrow<py::array>(input)
                                : py::array::ensure(input);
    if (!array) return {nullptr, DType::kOther, {}};
    Tensor tensor = describe(array);
    if (tensor.type == DType::kOther && array.itemsize() > (array.dtype().kind() == 'f' ? 4 : 2)) {
      tensor.type = DType::kFloat64;
    }
    return tensor;
  }

  Tensor take(Name name, DType type) override {
    if (taken_ == kMaxTensors) reject("too many inputs");
    py::object& input = held_[taken_++] = at(name);
    if (type == DType::kOther) return {nullptr, type, shape_from(name.text, input)};
    if (py::isinstance<py::array>(input)) {
      const auto array = py::reinterpret_borrow<py::array>(input);
      const Tensor tensor = describe(array);
      const bool aligned = reinterpret_cast<uintptr_t>(tensor.data) % type_size(type) == 0;
      if (tensor.type == type && aligned && array.flags() & py::array::c_style) return use(tensor);
      // A slice, or scores beside wider boxes: no value changes, so there is nothing to check.
      if (tensor.type == type || (tensor.type == DType::kFloat32 && type == DType::kFloat64)) {
        return hold(input, [&] {
          using Api = py::detail::npy_api;
          constexpr int kFlags =
              py::array::c_style | Api::NPY_ARRAY_ALIGNED_ | Api::NPY_ARRAY_ENSUREARRAY_;
          return Api::get().PyArray_FromAny_(array.ptr(), dtype(type).release().ptr(), 0, 0, kFlags,
                                             nullptr);
        });
      }
    }
    const py::tuple call = py::make_tuple(name.text, input, dtype(type));
    return hold(input, [&] { return PyObject_CallObject(convert_.ptr(), call.ptr()); });
  }

  void* make(DType type, const Shape& shape) override {
    const int64_t bytes = shape.size() * type_size(type);
    py::object& output = outputs_[made_++];
    elements_ += shape.size();
    if (bytes < kPooledBytes) {
      output = empty(dtype(type), shape);
    } else {
      void* block = acquire(size_t(bytes));
      output =
          py::array(dtype(type), py::array::ShapeContainer(shape.dims, shape.dims + shape.rank),
                    block, py::capsule(block, release));
    }
    return py::reinterpret_borrow<py::array>(output).mutable_data();
  }

  void execute(const Op& op, const void* args) override {
    const Kernel kernel = cpu_kernel(op);
    if (elements_ < kBriefCall) return kernel(args);
    PyThreadState* state = PyEval_SaveThread();
    std::exception_ptr error;
    try {
      kernel(args);
    } catch (...) {
      error = std::current_exception();
    }
    sleeping_at_exit([&] { PyEval_RestoreThread(state); });
    if (error) std::rethrow_exception(error);
  }

  bool has_bfloat16() const override { return true; }

  // NumPy has no such type, so a record of one field stands for it.
  static py::dtype bfloat16() {
    static const py::handle type =
        py::dtype::from_args(py::list(py::make_tuple(py::make_tuple("bfloat16", "u2")))).release();
    return py::reinterpret_borrow<py::dtype>(type);
  }

  // Cuts a counted op's outputs to the rows that its last one counts. They are copies, since a view
  // would keep the whole buffer alive.
  void keep_filled_rows() {
    const auto last = py::reinterpret_borrow<py::array>(outputs_[--made_]);
    const int64_t count = *static_cast<const int64_t*>(last.data());
    for (size_t i = 0; i < made_; ++i) {
      const auto whole = py::reinterpret_borrow<py::array>(outputs_[i]);
      Shape shape(whole.shape(), whole.ndim());
      shape.dims[0] = count;
      py::array part = empty(whole.dtype(), shape);
      memcpy(part.mutable_data(), whole.data(), part.nbytes());
      outputs_[i] = std::move(part);
    }
  }

  py::object result(bool as_tuple) {
    if (!as_tuple) return outputs_[0];
    py::tuple all(made_);
    for (size_t i = 0; i < made_; ++i) all[i] = outputs_[i];
    return std::move(all);
  }

 private:
  static constexpr size_t kMaxTensors = 3 * kMaxLevels;
  static constexpr int64_t kPooledBytes = 256 << 10;
  static constexpr int64_t kBriefCall = 1024;  // Elements. Such a call ends before a thread wakes.

  static py::dtype dtype(DType type) {
    constexpr int kNumPyNumbers[] = {11, 23, -1, 5, 7, 0, 2, 12};
    return type == DType::kBFloat16 ? bfloat16() : py::dtype(kNumPyNumbers[int(type)]);
  }

  // py::array's own constructors allocate lists of the sizes and strides.
  static py::array empty(py::dtype type, const Shape& shape) {
    const auto& numpy = py::detail::npy_api::get();
    PyObject* array =
        numpy.PyArray_NewFromDescr_(numpy.PyArray_Type_, type.release().ptr(), shape.rank,
                                    shape.dims, nullptr, nullptr, 0, nullptr);
    if (!array) throw py::error_already_set();
    return py::reinterpret_steal<py::array>(array);
  }

  static Tensor describe(const py::array& array) {
    const py::dtype type = array.dtype();
    const auto size = type.itemsize();
    DType found = DType::kOther;
    switch (type.byteorder() == '>' ? 0 : type.kind()) {
      case 'f':
        found = size == 4   ? DType::kFloat32
                : size == 2 ? DType::kFloat16
                : size == 8 ? DType::kFloat64
                            : found;
        break;
      case 'i':
        found = size == 4 ? DType::kInt32 : size == 8 ? DType::kInt64 : found;
        break;
      case 'u':
        found = size == 1 ? DType::kUInt8 : found;
        break;
      case 'V':
        found = type.equal(bfloat16()) ? DType::kBFloat16 : found;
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
    reject(std::string(name) + " must be a shape, got " + DictOptions::brief(value));
  }

  py::object at(Name name) const {
    const py::handle input = arguments_[name.text];
    return name.item < 0 ? py::reinterpret_borrow<py::object>(input)
                         : DictOptions::item(input, name.item);
  }

  // Puts the new array that `conversion` returns in the input's place.
  template <class Conversion>
  Tensor hold(py::object& input, const Conversion& conversion) {
    PyObject* converted = sleeping_at_exit(conversion);
    if (!converted) throw py::error_already_set();
    input = py::reinterpret_steal<py::object>(converted);
    return use(describe(py::reinterpret_borrow<py::array>(input)));
  }

  const Tensor& use(const Tensor& tensor) {
    elements_ += tensor.shape.size();
    return tensor;
  }

  DictOptions& arguments_;
  py::handle convert_;
  py::object held_[kMaxTensors], outputs_[kMaxTensors];
  size_t taken_ = 0, made_ = 0;
  int64_t elements_ = 0;
};

}  // namespace frcnn

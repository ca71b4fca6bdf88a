// An op's options, read from a Python tuple.
#pragma once

#include <pybind11/pybind11.h>

#include "ops/call.h"

namespace frcnn {

namespace py = pybind11;

class PythonOptions final : public Options {
 public:
  // With `record`, also keeps the options as the flat numbers that an AOT entry point takes.
  explicit PythonOptions(const py::tuple& options, std::vector<double>* record = nullptr)
      : options_(options), record_(record) {}

  // One number also stands for a pair of equal ones.
  void read(const char* name, double* values, int count) override {
    const py::handle option = next();
    const Py_ssize_t length = length_of(option);
    if (length < 0 && count <= 2) {
      values[0] = values[count - 1] = number(name, option);
    } else if (length == count) {
      for (int i = 0; i < count; ++i) {
        values[i] =
            number(name, py::reinterpret_borrow<py::sequence>(option)[i].cast<py::object>());
      }
    } else {
      reject(std::string(name) + " must be " +
             (count == 1 ? "one number" : std::to_string(count) + " numbers") + ", got " +
             text(option));
    }
    if (record_) record_->insert(record_->end(), values, values + count);
  }

  bool next_is_single() const override {
    return next_ < options_.size() && length_of(PyTuple_GET_ITEM(options_.ptr(), next_)) < 0;
  }

  int choose(const char* name, Words words) override {
    const py::handle option = next();
    for (size_t i = 0; i < words.size() && PyUnicode_Check(option.ptr()); ++i) {
      if (PyUnicode_CompareWithASCIIString(option.ptr(), words.begin()[i]) != 0) continue;
      if (record_) record_->push_back(double(i));
      return int(i);
    }
    std::string list;
    for (const char* word : words) list += std::string("'") + word + "', ";
    reject(std::string(name) + " must be one of " + list + "got " + text(option));
  }

 private:
  static std::string text(py::handle value) { return std::string(py::repr(value)).substr(0, 80); }

  static Py_ssize_t length_of(py::handle value) {
    if (!PySequence_Check(value.ptr()) || PyUnicode_Check(value.ptr())) return -1;
    const Py_ssize_t length = PySequence_Size(value.ptr());
    if (length < 0) PyErr_Clear();  // An array with no dimensions.
    return length;
  }

  static double number(const char* name, py::handle value) {
    const double result = PyFloat_AsDouble(value.ptr());
    if (result != -1 || !PyErr_Occurred()) return result;
    PyErr_Clear();
    throw WrongType(std::string(name) + " must be a number, got " + text(value));
  }

  py::handle next() {
    if (next_ >= options_.size()) reject("too few options");
    return PyTuple_GET_ITEM(options_.ptr(), next_++);
  }

  const py::tuple& options_;
  std::vector<double>* record_;
  size_t next_ = 0;
};

}  // namespace frcnn

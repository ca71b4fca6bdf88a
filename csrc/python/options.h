// A call's arguments, read from a Python dict.
#pragma once

#include <pybind11/pybind11.h>

#include <algorithm>

#include "ops/call.h"

namespace frcnn {

namespace py = pybind11;

class DictOptions final : public Options {
 public:
  static constexpr size_t kMaxArguments = 32;

  DictOptions() = default;

  explicit DictOptions(const py::dict& arguments) {
    if (arguments.size() > kMaxArguments) reject("too many arguments");
    for (const auto& [key, value] : arguments) {
      const char* name = PyUnicode_AsUTF8(key.ptr());
      if (!name) throw py::error_already_set();
      add(name, value);
    }
  }

  void add(const char* name, py::handle value) { entries_[count_++] = {name, value.ptr()}; }

  // A dozen string comparisons cost less than making one Python string to look up.
  py::handle operator[](const char* name) const {
    for (size_t i = 0; i < count_; ++i) {
      const char* known = entries_[i].name;
      if (*known == *name && strcmp(known, name) == 0) return entries_[i].value;
    }
    throw std::logic_error(std::string(name) + " is not among the op's declared arguments");
  }

  bool has(const char* name) override { return !(*this)[name].is_none(); }

  Option find(const char* name) override {
    const py::handle value = (*this)[name];
    Option option;
    if (value.is_none()) return option;
    if (PyUnicode_Check(value.ptr())) {
      option.kind = Option::kWord, option.word = value.cast<std::string_view>();
      return option;
    }
    if (PyLong_CheckExact(value.ptr())) {  // The general route would make a float of it.
      int overflow;
      option.values[0] = double(PyLong_AsLongLongAndOverflow(value.ptr(), &overflow));
      option.kind = Option::kNumber, option.count = 1;
      if (!overflow) return option;
    }
    const Py_ssize_t length = length_of(value);
    option.kind = length < 0 ? Option::kNumber : Option::kNumbers;
    option.count = length < 0 ? 1 : length;
    for (int i = 0; i < std::min<int64_t>(option.count, kMaxLevels); ++i) {
      double& number = option.values[i];
      number = PyFloat_AsDouble(length < 0 ? value.ptr() : item(value, i).ptr());
      if (number != -1 || !PyErr_Occurred()) continue;
      PyErr_Clear();
      option.kind = Option::kOther;
    }
    return option;
  }

  std::string text(const char* name) override { return brief((*this)[name]); }

  static std::string brief(py::handle value) {
    return py::str(py::repr(value)[py::slice(0, 80, 1)]);
  }

  // -1 for what is no sequence.
  static Py_ssize_t length_of(py::handle value) {
    if (!PySequence_Check(value.ptr())) return -1;
    const Py_ssize_t length = PySequence_Size(value.ptr());
    if (length < 0) PyErr_Clear();  // An array with no dimensions.
    return length;
  }

  static py::object item(py::handle sequence, int index) {
    return py::reinterpret_borrow<py::sequence>(sequence)[index];
  }

 private:
  struct {
    const char* name;
    PyObject* value;
  } entries_[kMaxArguments];
  size_t count_ = 0;
};

}  // namespace frcnn

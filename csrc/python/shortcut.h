// The usual call on arrays, which may be very brief. Its arguments are matched to the declaration
// here, with no dict and no Python frame.
#pragma once

#include "python/arrays.h"

namespace frcnn {

class Shortcut {
 public:
  // A function of a call's args and kwargs. For a call that fails in any way it returns
  // NotImplemented, and the general route then gives the error or finds another library's tensors.
  static py::object function(const py::object& declaration, const py::object& convert) {
    static PyMethodDef method{"shortcut", PyCFunction(reinterpret_cast<void*>(&enter)),
                              METH_FASTCALL, nullptr};
    const py::capsule self(new Shortcut(declaration, convert),
                           [](void* p) { delete static_cast<Shortcut*>(p); });
    return py::reinterpret_steal<py::object>(PyCFunction_New(&method, self.ptr()));
  }

 private:
  struct Parameter {
    py::object key, fallback;  // The default, or null
    std::string name;
  };

  Shortcut(const py::object& declaration, const py::object& convert)
      : op_(op_named(declaration.attr("name").cast<std::string>())),
        convert_(convert),
        counted_(declaration.attr("counted").cast<bool>()),
        as_tuple_(declaration.attr("returns_tuple").cast<bool>()) {
    for (const py::handle p : declaration.attr("signature").attr("parameters").attr("values")()) {
      const py::object key = p.attr("name"), fallback = p.attr("default");
      parameters_.push_back(
          {key, fallback.is(p.attr("empty")) ? py::object() : fallback, key.cast<std::string>()});
      positional_ += !p.attr("kind").is(p.attr("KEYWORD_ONLY"));
    }
    if (parameters_.size() > DictOptions::kMaxArguments) reject("too many arguments");
  }

  static PyObject* enter(PyObject* self, PyObject* const* given, Py_ssize_t count) {
    const auto& shortcut = *static_cast<const Shortcut*>(PyCapsule_GetPointer(self, nullptr));
    try {
      DictOptions options;
      if (count == 2 && PyTuple_Check(given[0]) && PyDict_Check(given[1]) &&
          shortcut.match(given[0], given[1], options)) {
        return shortcut.run(options).release().ptr();
      }
    } catch (py::error_already_set& error) {
      if (!error.matches(PyExc_Exception)) return error.restore(), nullptr;
    } catch (const std::exception&) {
    }
    return py::handle(Py_NotImplemented).inc_ref().ptr();
  }

  bool match(PyObject* args, PyObject* kwargs, DictOptions& options) const {
    const Py_ssize_t count = PyTuple_GET_SIZE(args);
    if (count > positional_) return false;
    Py_ssize_t i = 0, unmatched = PyDict_GET_SIZE(kwargs);
    for (const Parameter& parameter : parameters_) {
      PyObject* value = i < count ? PyTuple_GET_ITEM(args, i++) : nullptr;
      if (!value && unmatched && (value = PyDict_GetItem(kwargs, parameter.key.ptr()))) --unmatched;
      if (!value && !(value = parameter.fallback.ptr())) return false;
      options.add(parameter.name.c_str(), value);
    }
    return unmatched == 0;
  }

  py::object run(DictOptions& options) const {
    Arrays arrays(options, convert_);
    op_(options, arrays);
    if (counted_) arrays.keep_filled_rows();
    return arrays.result(as_tuple_);
  }

  const Op& op_;
  const py::object convert_;
  const bool counted_, as_tuple_;
  std::vector<Parameter> parameters_;
  Py_ssize_t positional_ = 0;
};

}  // namespace frcnn

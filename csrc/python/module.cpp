// frcnn._native: every op as `name(inputs, options)`, and the settings of the CPU back end.
#include "aot/aot.h"
#include "aot/bound.h"
#include "ops/plan.h"
#include "python/arrays.h"
#include "python/options.h"
#include "runtime/threads.h"

namespace frcnn {
namespace {

using Dims = std::vector<int64_t>;
using Spec = std::pair<Dims, std::string>;

Dims dims_of(const Shape& shape) { return Dims(shape.dims, shape.dims + shape.rank); }

OpId op_named(const std::string& name) {
  const auto& names = op_names();
  const auto found = std::find(names.begin(), names.end(), name);
  if (found == names.end()) reject("there is no op named " + name);
  return OpId(found - names.begin());
}

py::tuple plan(const std::string& name, const std::vector<Spec>& inputs, const py::tuple& options,
               bool bfloat16) {
  Plan plan(bfloat16);
  for (const auto& [dims, type] : inputs) {
    plan.inputs.push_back({nullptr, type_named(type.c_str()), Shape(dims.data(), dims.size())});
  }
  std::vector<double> values;
  PythonOptions reader(options, &values);
  invoke(op_named(name), reader, plan);
  values.push_back(0);  // So that the options tensor is never empty.
  std::vector<std::string> input_types;
  std::vector<Spec> outputs;
  for (const Tensor& input : plan.inputs) input_types.push_back(type_name(input.type));
  for (const Tensor& out : plan.outputs)
    outputs.emplace_back(dims_of(out.shape), type_name(out.type));
  return py::make_tuple(input_types, values, outputs);
}

void define(py::module_& module) {
  py::register_local_exception_translator([](std::exception_ptr error) {
    try {
      if (error) std::rethrow_exception(error);
    } catch (const WrongType& wrong) {
      PyErr_SetString(PyExc_TypeError, wrong.what());
    }
  });
  for (size_t i = 0; i < op_names().size(); ++i) {
    module.def(op_names()[i].c_str(), [i](const py::tuple& inputs, const py::tuple& options) {
      PythonOptions reader(options);
      Arrays arrays(inputs);
      invoke(OpId(i), reader, arrays);
      return arrays.result();
    });
  }
  module.def("plan", plan, py::arg("name"), py::arg("inputs"), py::arg("options"),
             py::arg("bfloat16") = false);
  module.def("register_options", [](const std::vector<double>& values) {
    return dims_of(aot::register_options(values));
  });
  module.def("bound_entry",
             [](const std::string& name, int inputs, const std::vector<double>& values) {
               return aot::bound_entry(op_named(name), inputs, values);
             });
  module.def("library_path", library_path);
  module.def("cpu_targets", cpu_targets);
  module.def("cpu_target", cpu_target);
  module.def("set_cpu_target", set_cpu_target);
  module.def("num_threads", num_threads);
  module.def("set_num_threads", set_num_threads);
}

}  // namespace
}  // namespace frcnn

PYBIND11_MODULE(_native, module) { frcnn::define(module); }

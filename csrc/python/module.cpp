// frcnn._native: every op on arrays, its plan for other callers, and the settings of the CPU back
// end.
#include "ops/plan.h"
#include "python/arrays.h"
#include "python/options.h"
#include "python/shortcut.h"
#include "runtime/threads.h"

namespace frcnn {
namespace {

using Dims = std::vector<int64_t>;
using Spec = std::pair<Dims, std::string>;

Dims dims_of(const Shape& shape) { return Dims(shape.dims, shape.dims + shape.rank); }

py::cpp_function kernel(const std::string& name, const py::object& convert, bool as_tuple) {
  return [&op = op_named(name), convert, as_tuple](const py::dict& arguments) {
    DictOptions options(arguments);
    Arrays arrays(options, convert);
    op(options, arrays);
    return arrays.result(as_tuple);
  };
}

py::tuple plan(const std::string& name, const py::dict& arguments, const std::vector<Spec>& specs,
               bool bfloat16) {
  std::vector<Tensor> inputs;
  for (const auto& [dims, type] : specs) {
    inputs.push_back({nullptr, type_named(type.c_str()), Shape(dims.data(), dims.size())});
  }
  DictOptions options(arguments);
  Plan plan(options, inputs, bfloat16);
  op_named(name)(options, plan);
  std::vector<std::string> input_types;
  std::vector<Spec> outputs;
  for (const Tensor& input : plan.inputs) input_types.push_back(type_name(input.type));
  for (const Tensor& out : plan.outputs) {
    outputs.emplace_back(dims_of(out.shape), type_name(out.type));
  }
  return py::make_tuple(input_types, outputs);
}

void define(py::module_& module) {
  py::register_local_exception_translator([](std::exception_ptr error) {
    try {
      if (error) std::rethrow_exception(error);
    } catch (const WrongType& wrong) {
      PyErr_SetString(PyExc_TypeError, wrong.what());
    }
  });
  py::set names;
  for (const Op* op : all_ops()) names.add(op->name);
  module.attr("OPS") = py::frozenset(names);
  module.attr("BFLOAT16") = Arrays::bfloat16();
  module.def("kernel", kernel);
  module.def("shortcut", Shortcut::function);
  module.def("plan", plan);
  module.def("library_path", library_path);
  module.def("cpu_targets", cpu_targets);
  module.def("cpu_target", cpu_target);
  module.def("quick_numbers", quick_numbers);
  module.def("set_cpu_target", set_cpu_target);
  module.def("keep_memory", keep_memory);
  module.def("num_threads", num_threads);
  module.def("set_num_threads", set_num_threads);
}

}  // namespace
}  // namespace frcnn

PYBIND11_MODULE(_native, module) { frcnn::define(module); }

// MindSpore's entry points on the CPU. A C++ exception reaches Python with its message.
#include "aot/aot.h"
#include "runtime/targets.h"

namespace frcnn::aot {
namespace {

struct CpuTensors final : GivenTensors {
  using GivenTensors::GivenTensors;
  void execute(OpId op, const void* args) override { cpu_kernel(op)(args); }
};

}  // namespace

void run_on_cpu(OpId op, const Arguments& arguments) { CpuTensors(arguments).run(op); }

#define FRCNN_ENTRY(name, Args)                                                     \
  extern "C" int frcnn_##name(int count, void** data, int* ranks, int64_t** shapes, \
                              const char** types, void*, void*) {                   \
    run_on_cpu(OpId::name, {count, data, ranks, shapes, types});                    \
    return 0;                                                                       \
  }
FRCNN_OPS(FRCNN_ENTRY)

}  // namespace frcnn::aot

#include "cpu/kernels.h"

#include "runtime/targets.h"

namespace frcnn {
namespace {

template <class Args, void (*kKernel)(const Args&)>
void slot(const void* args) {
  const FloatMode mode(FloatMode::kIeee);
  kKernel(*static_cast<const Args*>(args));
}

}  // namespace

// The library's one export, in the order of OpId.
#define FRCNN_SLOT(name, Args) slot<Args, cpu::name>,
extern "C" __attribute__((visibility("default")))
const Kernel frcnn_kernels[] = {FRCNN_OPS(FRCNN_SLOT)};

}  // namespace frcnn

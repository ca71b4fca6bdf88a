#include "cpu/kernels.h"

#include "runtime/targets.h"

#define FRCNN_SLOT(name, Args) \
  [](const void* args) { frcnn::cpu::name(*static_cast<const frcnn::Args*>(args)); },

// The library's one export, in the order of OpId.
extern "C" __attribute__((visibility("default")))
const frcnn::Kernel frcnn_kernels[] = {FRCNN_OPS(FRCNN_SLOT)};

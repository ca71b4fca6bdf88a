// Compiled once for each kernel and element type, with the shipped files included unchanged. The
// command line defines OP, DTYPE_NAME, TILING_FILE, KERNEL_FILE and KERNEL_ENTRY.
#include "launch.h"

#include TILING_FILE
#include KERNEL_FILE

#define TEXT(x) #x
#define NAME(x) TEXT(x)

namespace {

template <class... Addresses, class... Taken>
void Call(void (*entry)(Addresses...), uint8_t** rest, Taken... taken) {
  if constexpr (sizeof...(Taken) == sizeof...(Addresses)) {
    entry(taken...);
  } else {
    Call(entry, rest + 1, taken..., *rest);
  }
}

template <class... Addresses>
emu::Kernel Describe(void (*)(Addresses...)) {
  return {[](uint8_t** arguments) { Call(KERNEL_ENTRY, arguments); }, sizeof...(Addresses),
          sizeof(RegisteredTiling)};
}

const bool registered = emu::RegisterKernel(NAME(OP), NAME(DTYPE_NAME), Describe(KERNEL_ENTRY));

}  // namespace

// The operator as a MindSpore AOT function for the CPU. Weak, as each element type defines it.
extern "C" __attribute__((weak)) int OP(int count, void** data, int* ranks, int64_t** shapes,
                                        const char** dtypes, void*, void*) {
  emu::Launch(NAME(OP), count, data, ranks, shapes, dtypes);
  return 0;
}

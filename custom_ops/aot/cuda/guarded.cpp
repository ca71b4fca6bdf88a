// What frcnn/kernels/cuda_library.py calls through ctypes, which no exception may cross. Each
// function returns null, or the message of an error.
#include <algorithm>
#include <cstdio>

#include "aot/cuda/scratch.h"

namespace frcnn::aot {
namespace {

using Entry = int (*)(int, void**, int*, int64_t**, const char**, void*, void*);

template <class Body>
const char* guarded(const Body& body) {
  thread_local std::string message;
  try {
    body();
    return nullptr;
  } catch (const std::exception& error) {
    message = error.what();
    return message.c_str();
  }
}

}  // namespace

extern "C" const char* frcnn_launch(Entry entry, int count, void** data, int* ranks,
                                    int64_t** shapes, const char** types, void* stream) {
  return guarded([&] { entry(count, data, ranks, shapes, types, stream, nullptr); });
}

extern "C" const char* frcnn_scratch_bytes(const char* op, int count, void** data, int* ranks,
                                           int64_t** shapes, const char** types, int64_t* bytes) {
  return guarded([&] {
    const auto& names = op_names();
    const auto found = std::find(names.begin(), names.end(), op);
    if (found == names.end()) reject(std::string("there is no op named ") + op);
    const Arguments inputs{count, data, ranks, shapes, types};
    *bytes = output_shapes(OpId(found - names.begin()), inputs).back().dims[0];
  });
}

// Names the current device, or says why it cannot run the kernels. It creates no context.
extern "C" const char* frcnn_describe_device(char* text, int size) {
  return guarded([&] {
    int count, index;
    cudaDeviceProp device;
    cuda::check(cudaGetDeviceCount(&count));
    cuda::check(cudaGetDevice(&index));
    cuda::check(cudaGetDeviceProperties(&device, index));
    const int architecture = 10 * device.major + device.minor;
    snprintf(text, size_t(size), "%s (sm_%d)", device.name, architecture);
    if (architecture < FRCNN_OLDEST_ARCHITECTURE) {
      reject(std::string(text) + " is older than sm_" + std::to_string(FRCNN_OLDEST_ARCHITECTURE));
    }
  });
}

}  // namespace frcnn::aot

#include "runtime/targets.h"

#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <stdexcept>

#include "ops/call.h"

namespace frcnn {
namespace {

struct Target {
  std::string name;
  std::vector<Kernel> kernels;  // For all_ops().
};

std::atomic<const Target*> current{nullptr};

std::vector<std::string> runnable() {
#if defined(__x86_64__)
  const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
                    __builtin_cpu_supports("bmi2");  // Every such processor has F16C.
  const bool avx512 = avx2 && __builtin_cpu_supports("avx512f") &&
                      __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
                      __builtin_cpu_supports("avx512vl");
  if (avx512) return {"avx512", "avx2", "baseline"};
  if (avx2) return {"avx2", "baseline"};
#elif defined(__aarch64__)
  return {"neon"};
#endif
  return {"baseline"};
}

std::string target_path(const std::string& name) {
  const std::string path = library_path();
  return path.substr(0, path.rfind('/') + 1) + "libfrcnn_" + name + ".so";
}

void load(const std::string& name, const char* setting) {
  const std::vector<std::string> names = cpu_targets();
  if (std::find(names.begin(), names.end(), name) == names.end()) {
    std::string list;
    for (const std::string& known : names) list += known + ", ";
    throw std::invalid_argument(std::string(setting) + " must be one of " + list +
                                "on this machine; got '" + name + "'");
  }
  void* library = dlopen(target_path(name).c_str(), RTLD_NOW | RTLD_LOCAL);
  if (!library) throw std::runtime_error(dlerror());
  Target loaded{name, {}};
  for (const Op* op : all_ops()) {
    void* kernel = dlsym(library, (std::string("frcnn_cpu_") + op->name).c_str());
    if (!kernel) throw std::runtime_error(dlerror());
    loaded.kernels.push_back(reinterpret_cast<Kernel>(kernel));
  }
  current = new Target(loaded);  // A running call may hold the old.
}

const Target& target() {
  if (!current) {
    const char* forced = getenv("FRCNN_CPU_TARGET");
    load(forced && *forced ? forced : cpu_targets().front(), "FRCNN_CPU_TARGET");
  }
  return *current;
}

}  // namespace

std::string library_path() {
  Dl_info info;
  dladdr(&current, &info);
  return info.dli_fname;
}

std::vector<std::string> cpu_targets() {
  std::vector<std::string> names;
  for (const std::string& name : runnable()) {
    if (access(target_path(name).c_str(), R_OK) == 0) names.push_back(name);
  }
  if (names.empty()) throw std::runtime_error("no kernel library lies beside " + library_path());
  return names;
}

std::string cpu_target() { return target().name; }

void set_cpu_target(const std::string& name) { load(name, "the CPU target"); }

bool has_vnni([[maybe_unused]] int bits) {
#if defined(__x86_64__)
  if (bits == 512) return __builtin_cpu_supports("avx512vnni");
#if __GNUC__ >= 11  // Older tools do not know the shorter encoding.
  if (bits == 256) return __builtin_cpu_supports("avxvnni");
#endif
#endif
  return false;
}

std::vector<std::string> quick_numbers() {
  std::vector<std::string> names;
#if defined(__x86_64__)
  const int bits = target().name == "avx512" ? 512 : target().name == "avx2" ? 256 : 128;
  if (has_vnni(bits)) names.push_back("int8");
  // Processors with AVX-512 and no VNNI add on the two ports that multiply.
  if (has_vnni(bits) || bits < 512) names.push_back("int16");
  if (bits == 512 && __builtin_cpu_is("amd")) names.push_back("float32");
#endif
  return names;
}

Kernel cpu_kernel(const Op& op) { return target().kernels[op.index]; }

}  // namespace frcnn

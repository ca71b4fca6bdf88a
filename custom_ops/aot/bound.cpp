#include "aot/bound.h"

#include <algorithm>
#include <cstdio>
#include <mutex>

#include "aot/aot.h"

namespace frcnn::aot {
namespace {

struct Binding {
  OpId op;
  int inputs;
  std::vector<double> options;
};

constexpr int kSlots = 512;
std::mutex binding_mutex;
const Binding* slots[kSlots];

template <class T>
std::vector<T> with(const T* values, int count, int position, T added) {
  std::vector<T> all;
  all.reserve(count + 1);
  all.assign(values, values + count);
  all.insert(all.begin() + position, added);
  return all;
}

__attribute__((noinline)) int run_slot(int count, void** data, int* ranks, int64_t** shapes,
                                       const char** types, int slot) {
  const Binding& b = *slots[slot];
  int64_t length = int64_t(b.options.size());
  run_on_cpu(
      b.op,
      {count + 1, with<void*>(data, count, b.inputs, const_cast<double*>(b.options.data())).data(),
       with(ranks, count, b.inputs, 1).data(), with(shapes, count, b.inputs, &length).data(),
       with(types, count, b.inputs, "float64").data()});
  return 0;
}

}  // namespace

std::string bound_entry(OpId op, int inputs, const std::vector<double>& options) {
  std::lock_guard<std::mutex> lock(binding_mutex);
  const auto slot = std::find_if(slots, slots + kSlots, [&](const Binding* b) {
    return !b || (b->op == op && b->inputs == inputs && b->options == options);
  });
  if (slot == slots + kSlots) return "";
  if (!*slot) *slot = new Binding{op, inputs, options};
  char name[32];
  snprintf(name, sizeof name, "frcnn_bound_%04o", unsigned(slot - slots));
  return name;
}

// The slot numbers are octal.
#define FRCNN_SLOT(number)                                                                  \
  extern "C" int frcnn_bound_##number(int count, void** data, int* ranks, int64_t** shapes, \
                                      const char** types, void*, void*) {                   \
    return run_slot(count, data, ranks, shapes, types, number);                             \
  }
// clang-format off
#define FRCNN_8(n) FRCNN_SLOT(n##0) FRCNN_SLOT(n##1) FRCNN_SLOT(n##2) FRCNN_SLOT(n##3) \
                   FRCNN_SLOT(n##4) FRCNN_SLOT(n##5) FRCNN_SLOT(n##6) FRCNN_SLOT(n##7)
#define FRCNN_64(n) FRCNN_8(n##0) FRCNN_8(n##1) FRCNN_8(n##2) FRCNN_8(n##3) \
                    FRCNN_8(n##4) FRCNN_8(n##5) FRCNN_8(n##6) FRCNN_8(n##7)
FRCNN_64(00) FRCNN_64(01) FRCNN_64(02) FRCNN_64(03) FRCNN_64(04) FRCNN_64(05) FRCNN_64(06) FRCNN_64(07)
// clang-format on

}  // namespace frcnn::aot

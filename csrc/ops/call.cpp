#include "ops/call.h"

#include <algorithm>
#include <cstdio>

namespace frcnn {
namespace {

struct TypeInfo {
  const char* name;
  int64_t size;
};
constexpr TypeInfo kTypes[] = {{"float32", 4}, {"float16", 2}, {"bfloat16", 2}, {"int32", 4},
                               {"int64", 8},   {"bool", 1},    {"uint8", 1},    {"other", 0}};

constexpr double kMaxOutputBytes = 1e13;

std::string range_text(double low, double high) {
  if (low == -kUnlimited || low == -std::numeric_limits<float>::max()) return "a finite number";
  if (high == kUnlimited) return "at least " + number_text(low);
  return "from " + number_text(low) + " to " + number_text(high);
}

}  // namespace

const char* type_name(DType type) { return kTypes[int(type)].name; }

int64_t type_size(DType type) { return kTypes[int(type)].size; }

DType type_named(const char* name) {
  int index = 0;
  while (index < int(DType::kOther) && strcmp(name, kTypes[index].name) != 0) ++index;
  return DType(index);
}

void reject(const std::string& message) { throw std::invalid_argument(message); }

std::string number_text(double value) {
  char text[32];
  snprintf(text, sizeof text, "%.10g", value);
  return text;
}

Shape::Shape(const int64_t* first, size_t count) : rank(int(count)) {
  if (count > kMaxRank) reject("an array has " + std::to_string(count) + " dimensions; 8 at most");
  std::copy_n(first, count, dims);
}

int64_t Shape::size() const {
  int64_t product = 1;
  for (int i = 0; i < rank; ++i) product *= dims[i];
  return product;
}

std::string Shape::text() const {
  std::string text = "(";
  for (int i = 0; i < rank; ++i) {
    text += (i ? ", " : "") + (dims[i] < 0 ? "any" : std::to_string(dims[i]));
  }
  return text + (rank == 1 ? ",)" : ")");
}

void Call::numbers(const char* name, double* values, int count, double low, double high) {
  options.read(name, values, count);
  for (int i = 0; i < count; ++i) {
    if (values[i] >= low && values[i] <= high) continue;
    reject(std::string(name) + " must be " + range_text(low, high) + ", got " +
           number_text(values[i]));
  }
}

double Call::number(const char* name, double low, double high) {
  double value;
  numbers(name, &value, 1, low, high);
  return value;
}

void Call::integers(const char* name, int64_t* values, int count, int64_t low, int64_t high) {
  double exact[kMaxRank];
  numbers(name, exact, count, double(low), double(high));
  for (int i = 0; i < count; ++i) {
    values[i] = int64_t(exact[i]);
    if (double(values[i]) == exact[i]) continue;
    reject(std::string(name) + " must be a whole number, got " + number_text(exact[i]));
  }
}

int64_t Call::integer(const char* name, int64_t low, int64_t high) {
  int64_t value;
  integers(name, &value, 1, low, high);
  return value;
}

DType Call::storage(int count, bool features) {
  const DType first = tensors.peek(0).type;
  const bool narrow =
      first == DType::kFloat16 || (first == DType::kBFloat16 && features && tensors.has_bfloat16());
  if (!narrow) return DType::kFloat32;
  for (int i = 1; i < count; ++i) {
    if (tensors.peek(i).type != first) return DType::kFloat32;
  }
  return first;
}

void* Call::input(const char* name, DType type, std::initializer_list<Dim> dims) {
  const Tensor tensor = tensors.take(name, type);
  Shape got = tensor.shape;
  const int rank = int(dims.size());
  if (got.rank == 1 && got.dims[0] == 0 && rank == 2) {  // An empty list has no row length.
    got = {0, std::max<int64_t>(dims.begin()[1].size, 0)};
  }
  bool fits = got.rank == rank;
  for (int i = 0; fits && i < rank; ++i) {
    const Dim& dim = dims.begin()[i];
    if (got.dims[i] > kMaxDim) {
      reject(std::string(name) + " has shape " + got.text() + "; the limit is 2147483647 a side");
    }
    if (dim.record) *dim.record = got.dims[i];
    fits = dim.size < 0 || got.dims[i] < 0 || dim.size == got.dims[i];
  }
  if (fits) return tensor.data;
  Shape wanted;
  for (const Dim& dim : dims) wanted.dims[wanted.rank++] = dim.size;
  reject(std::string(name) + " must have shape " + wanted.text() + ", got " + tensor.shape.text());
}

void* Call::output(DType type, const Shape& shape) {
  double bytes = double(type_size(type));
  for (int i = 0; i < shape.rank; ++i) bytes *= double(std::max<int64_t>(shape.dims[i], 1));
  if (bytes > kMaxOutputBytes) reject("an output of shape " + shape.text() + " is too large");
  return tensors.make(type, shape);
}

const std::vector<std::string>& op_names() {
#define FRCNN_NAME(name, Args) #name,
  static const std::vector<std::string> names = {FRCNN_OPS(FRCNN_NAME)};
  return names;
}

void invoke(OpId op, Options& options, Tensors& tensors) {
  Call call(options, tensors);
  switch (op) {
#define FRCNN_CASE(name, Args)         \
  case OpId::name: {                   \
    Args args{};                       \
    bind::name(call, args);            \
    return tensors.execute(op, &args); \
  }
    FRCNN_OPS(FRCNN_CASE)
  }
}

}  // namespace frcnn

// One call of an op. An op's bind function reads its options and inputs in order, checks them and
// declares its outputs. Arrays, MindSpore and shape inference differ only in their Options and
// Tensors, so every check and shape rule is written once.
#pragma once

#include <initializer_list>
#include <limits>
#include <stdexcept>
#include <string>
#include <vector>

#include "ops/list.h"

namespace frcnn {

constexpr double kUnlimited = std::numeric_limits<double>::infinity();
constexpr int64_t kMaxDim = std::numeric_limits<int32_t>::max();

// A negative dimension is one that a graph does not know until it runs.
struct Shape {
  int rank = 0;
  int64_t dims[kMaxRank] = {};

  Shape() = default;
  Shape(const int64_t* first, size_t count);
  Shape(std::initializer_list<int64_t> list) : Shape(list.begin(), list.size()) {}
  int64_t size() const;
  std::string text() const;
};

struct Tensor {
  void* data;
  DType type;
  Shape shape;
};

const char* type_name(DType type);
DType type_named(const char* name);
int64_t type_size(DType type);

// Becomes Python's TypeError, as std::invalid_argument becomes ValueError.
struct WrongType : std::runtime_error {
  using std::runtime_error::runtime_error;
};

[[noreturn]] void reject(const std::string& message);
std::string number_text(double value);

using Words = std::initializer_list<const char*>;

class Options {
 public:
  virtual void read(const char* name, double* values, int count) = 0;
  virtual int choose(const char* name, Words words) = 0;
  // Whether the next option is one number, which read() would also accept for a pair.
  virtual bool next_is_single() const { return false; }

 protected:
  ~Options() = default;
};

class Tensors {
 public:
  // The type and shape of an input that is still to be taken.
  virtual Tensor peek(int ahead) = 0;
  // The next input, as `type`. With kOther only its shape is wanted.
  virtual Tensor take(const char* name, DType type) = 0;
  virtual void* make(DType type, const Shape& shape) = 0;
  // Called last, with the op's filled argument struct.
  virtual void execute(OpId op, const void* args) = 0;
  virtual bool has_bfloat16() const { return false; }

 protected:
  ~Tensors() = default;
};

// An expected dimension: a size that must match, or any(variable) to accept and record one.
struct Dim {
  Dim(int64_t expected) : size(expected) {}
  int64_t size;
  int64_t* record = nullptr;
};

inline Dim any(int64_t& record) {
  Dim dim(-1);
  dim.record = &record;
  return dim;
}

class Call {
 public:
  Call(Options& options, Tensors& tensors) : options(options), tensors(tensors) {}

  // Options. Ranges are inclusive, and NaN is outside all of them.
  void numbers(const char* name, double* values, int count, double low, double high);
  double number(const char* name, double low, double high);
  void integers(const char* name, int64_t* values, int count, int64_t low, int64_t high);
  int64_t integer(const char* name, int64_t low, int64_t high);
  bool flag(const char* name) { return integer(name, 0, 1); }
  float offset() { return float(integer("offset", 0, 1)); }
  template <class Enum>
  Enum choice(const char* name, Words words) {
    return Enum(options.choose(name, words));
  }

  // float16 if the next `count` inputs all have it, otherwise float32. Features may be bfloat16.
  DType storage(int count, bool features = false);
  int next_rank() { return tensors.peek(0).shape.rank; }

  void* input(const char* name, DType type, std::initializer_list<Dim> dims);
  template <class T>
  const T* input(const char* name, std::initializer_list<Dim> dims) {
    return static_cast<const T*>(input(name, type_of(T{}), dims));
  }

  void* output(DType type, const Shape& shape);
  template <class T>
  T* output(const Shape& shape) {
    return static_cast<T*>(output(type_of(T{}), shape));
  }

  Options& options;
  Tensors& tensors;

 private:
  static DType type_of(float) { return DType::kFloat32; }
  static DType type_of(int32_t) { return DType::kInt32; }
  static DType type_of(int64_t) { return DType::kInt64; }
  static DType type_of(uint8_t) { return DType::kBool; }
};

namespace bind {
#define FRCNN_DECLARE(name, Args) void name(Call& call, Args& args);
FRCNN_OPS(FRCNN_DECLARE)
#undef FRCNN_DECLARE

// Options that several ops share.
Coder encoder(Call& call);        // means, stds, offset
Coder decoder(Call& call);        // means, stds, offset, wh_ratio_clip
Selection selection(Call& call);  // min_size, iou_threshold, max_output
}  // namespace bind

const std::vector<std::string>& op_names();

// Binds the op's arguments and hands them to tensors.execute().
void invoke(OpId op, Options& options, Tensors& tensors);

}  // namespace frcnn

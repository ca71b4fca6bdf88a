#include "aot/aot.h"

#include <algorithm>
#include <map>
#include <mutex>
#include <string_view>

namespace frcnn::aot {
namespace {

std::mutex mutex;
std::map<std::pair<int64_t, int64_t>, std::vector<double>> registered;

}  // namespace

Tensor Arguments::operator[](int index) const {
  if (index >= count) reject("too few arguments");
  return {data[index], type_named(types[index]), Shape(shapes[index], ranks[index])};
}

Shape register_options(const std::vector<double>& values) {
  const uint64_t hash = std::hash<std::string_view>()(
      {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(double)});
  // Small enough for the strides of an empty NumPy array or MindSpore tensor.
  const int64_t a = 1 + (hash & 0x1FFFFFFF), b = 1 + (hash >> 35);
  std::lock_guard<std::mutex> lock(mutex);
  registered.try_emplace({a, b}, values);
  return {0, a, b};
}

StoredOptions::StoredOptions(const Tensor& tensor) {
  if (tensor.shape.rank == 1 && tensor.data) {
    next_ = static_cast<const double*>(tensor.data), end_ = next_ + tensor.shape.dims[0];
    return;
  }
  std::lock_guard<std::mutex> lock(mutex);
  const auto found = registered.find({tensor.shape.dims[1], tensor.shape.dims[2]});
  if (found == registered.end()) reject("this graph was compiled in another process");
  next_ = found->second.data(), end_ = next_ + found->second.size();
}

void StoredOptions::read(const char* name, double* values, int count) {
  if (end_ - next_ < count) reject(std::string("the options end before ") + name);
  std::copy_n(next_, count, values);
  next_ += count;
}

int StoredOptions::choose(const char* name, Words words) {
  double index;
  read(name, &index, 1);
  if (!(index >= 0 && index < double(words.size()))) reject(std::string("unknown ") + name);
  return int(index);
}

// No op takes or gives float64, so that type marks the options.
GivenTensors::GivenTensors(const Arguments& arguments) : arguments_(arguments) {
  options_ = arguments.count - 1;
  while (options_ >= 0 && strcmp(arguments.types[options_], "float64") != 0) --options_;
  if (options_ < 0) reject("the float64 options tensor is missing");
  output_ = options_ + 1;
}

Tensor GivenTensors::peek(int ahead) {
  if (input_ + ahead >= options_) reject("too few inputs");
  return arguments_[input_ + ahead];
}

Tensor GivenTensors::take(const char* name, DType type) {
  const Tensor tensor = peek(0);
  if (type != DType::kOther && tensor.type != type) {
    throw WrongType(std::string(name) + " must be " + type_name(type) + ", got " +
                    arguments_.types[input_]);
  }
  ++input_;
  return tensor;
}

Tensor GivenTensors::next_output() { return arguments_[output_++]; }

void* GivenTensors::make(DType type, const Shape& shape) {
  const Tensor tensor = next_output();
  if (tensor.type != type || tensor.shape.size() != shape.size()) {
    reject(std::string("an output must be ") + type_name(type) + " of shape " + shape.text() +
           ", got " + type_name(tensor.type) + " of shape " + tensor.shape.text());
  }
  return tensor.data;
}

void GivenTensors::run(OpId op) {
  StoredOptions options(arguments_[options_]);
  invoke(op, options, *this);
}

}  // namespace frcnn::aot

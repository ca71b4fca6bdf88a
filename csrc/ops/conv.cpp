#include "common/conv.h"

#include "ops/call.h"

namespace frcnn::bind {
namespace {

constexpr int64_t kMaxStride = 64, kMaxPackedDepth = 8192;

// What the gradients' shapes follow from.
struct Layer {
  bool rows, has_norm, has_residual;
  Shape x, weight, residual, out;
};

void read_weight(Call& call, ConvArgs& x, Layer& layer) {
  layer.weight = call.tensors.peek("weight").shape;
  int64_t inputs;
  x.size_y = x.size_x = 1;
  if (layer.rows && layer.weight.rank == 2) {
    x.weight = call.input<float>("weight", {x.inputs, any(x.outputs)});
  } else {
    const Dim channels = layer.rows ? any(inputs) : Dim(x.inputs);
    x.weight =
        call.input<float>("weight", {any(x.size_y), any(x.size_x), channels, any(x.outputs)});
  }
  if (layer.weight.size() <= 0) reject("weight must not be empty, got " + layer.weight.text());
  if (!layer.rows) return;
  if (layer.weight.size() / x.outputs != x.inputs) {
    reject("the rows of x " + layer.x.text() + " are not windows of weight " + layer.weight.text());
  }
  x.size_y = x.size_x = 1;
}

void* like_output(Call& call, const char* name, const Shape& shape, DType type) {
  const int64_t* d = shape.dims;
  return shape.rank == 2 ? call.input(name, type, {d[0], d[1]})
                         : call.input(name, type, {d[0], d[1], d[2], d[3]});
}

float* like_output(Call& call, const char* name, const Shape& shape) {
  return static_cast<float*>(like_output(call, name, shape, DType::kFloat32));
}

const void* read_input(Call& call, ConvShape& x, Layer& layer, DType type) {
  x.stride = call.integer("stride", 1, kMaxStride);
  x.padding = call.integer("padding", 0, kMaxStride);
  x.relu = call.flag("relu");
  layer.x = call.tensors.peek("x").shape;
  layer.rows = layer.x.rank == 2;
  if (!layer.rows) {
    return call.input("x", type, {any(x.batch), any(x.height), any(x.width), any(x.inputs)});
  }
  x.height = x.width = x.stride = 1;
  x.padding = 0;
  return call.input("x", type, {any(x.batch), any(x.inputs)});
}

// The shapes of the output and the residual, once that of the weight is known.
void find_output(Call& call, ConvShape& x, Layer& layer) {
  if (x.height < 1 || x.width < 1 || x.height + 2 * x.padding < x.size_y ||
      x.width + 2 * x.padding < x.size_x) {
    reject("x " + layer.x.text() + " is smaller than a window of weight " + layer.weight.text());
  }
  const int64_t height = x.out_height(), width = x.out_width();
  layer.out = layer.rows ? Shape{x.batch, x.outputs} : Shape{x.batch, height, width, x.outputs};
  layer.has_residual = call.has("residual");
  if (!layer.has_residual) return;
  const Shape given = call.tensors.peek("residual").shape;
  x.half_residual = !layer.rows && given.rank == 4 && given.dims[1] == (height + 1) / 2 &&
                    given.dims[2] == (width + 1) / 2;
  layer.residual =
      x.half_residual ? Shape{x.batch, given.dims[1], given.dims[2], x.outputs} : layer.out;
}

Layer read_layer(Call& call, ConvArgs& x) {
  Layer layer;
  x.epsilon = float(call.number("epsilon", 0, 1e9));
  x.bfloat16 = call.flag("bfloat16");
  layer.has_norm = call.has("norm");
  x.x = static_cast<const float*>(read_input(call, x, layer, DType::kFloat32));
  read_weight(call, x, layer);
  find_output(call, x, layer);
  x.bias = call.input<float>("bias", {x.outputs});
  if (layer.has_residual) x.residual = like_output(call, "residual", layer.residual);
  if (layer.has_norm) {
    if (call.tensors.count("norm") != 3) reject("norm must be gamma, mean and variance");
    x.gamma = call.input<float>({"norm", 0}, {x.outputs});
    x.mean = call.input<float>({"norm", 1}, {x.outputs});
    x.variance = call.input<float>({"norm", 2}, {x.outputs});
  }
  if (call.has("valid")) x.valid = call.input<uint8_t>("valid", {x.batch});
  return layer;
}

void read_packed_weights(Call& call, PackedConvArgs& x, Layer& layer) {
  PackedWeights& w = x.weights;
  w.number = call.choice<Number>("number", {"int8", "int16", "float32"});
  const int64_t size = call.integer("size", 1, kMaxStride);
  x.size_y = x.size_x = layer.rows ? 1 : size;
  x.tile = call.integer("tile", 0, 6);
  w.words = call.input<int32_t>("words", {any(w.parts), any(w.panels), any(w.depth), kPackedPanel});
  w.part_step = w.panels * w.depth * kPackedPanel;
  w.terms = call.input<float>("terms", {w.parts, 2, w.panels * kPackedPanel});
  x.bias = call.input<float>("bias", {any(x.outputs)});
  layer.weight = {x.size_y, x.size_x, x.inputs, x.outputs};

  const int64_t each = w.depth * per_word(w.number), window = x.size_y * x.size_x * x.inputs;
  const int64_t packed_window = call.integer("window", 1, INT32_MAX);
  const bool covered =
      x.tile ? w.parts == (x.tile + 2) * (x.tile + 2) && each >= x.inputs && each < x.inputs + 4
             : (w.parts - 1) * each < window && window <= w.parts * each;
  if (!covered || layer.weight.size() <= 0 || w.depth > kMaxPackedDepth ||
      w.panels != (x.outputs + kPackedPanel - 1) / kPackedPanel ||
      (w.number == Number::kFloat32 && w.depth % 3)) {
    reject("words " + call.tensors.peek("words").shape.text() + " are not a packed weight " +
           layer.weight.text());
  }
  if (window != packed_window) {
    reject("x " + layer.x.text() + " has windows of " + std::to_string(window) +
           " numbers, but the weight was packed for " + std::to_string(packed_window));
  }
  const bool same = x.size_y == 3 && x.stride == 1 && x.padding == 1 && !call.has("valid");
  if (x.tile && (x.tile % 2 || x.tile < 4 || !same || x.inputs % 16 || x.outputs % 16)) {
    reject(
        "tile must be 0, or 4 or 6 for a 3×3 layer with stride 1, padding 1, no valid, and "
        "channels in multiples of 16");
  }
}

}  // namespace

FRCNN_OP(convolve, ConvArgs) { x.out = call.output<float>(read_layer(call, x).out); }

FRCNN_OP(convolve_backward, ConvArgs) {
  const Layer layer = read_layer(call, x);
  const bool input_gradient = call.flag("input_gradient");
  x.out = like_output(call, "out", layer.out);
  x.grad = like_output(call, "grad", layer.out);
  if (input_gradient) x.grad_x = call.output<float>(layer.x);
  x.grad_weight = call.output<float>(layer.weight);
  x.grad_bias = call.output<float>({x.outputs});
  if (layer.has_norm) x.grad_gamma = call.output<float>({x.outputs});
  if (layer.has_residual) x.grad_residual = call.output<float>(layer.residual);
}

FRCNN_OP(convolve_packed, PackedConvArgs) {
  const auto type = [&](bool narrow) {
    return narrow && call.tensors.has_bfloat16() ? DType::kBFloat16 : DType::kFloat32;
  };
  Layer layer;
  x.x_type = type(call.tensors.peek("x").type == DType::kBFloat16);
  x.out_type = type(call.flag("bfloat16"));
  x.x = read_input(call, x, layer, x.x_type);
  read_packed_weights(call, x, layer);
  find_output(call, x, layer);
  if (layer.has_residual) x.residual = like_output(call, "residual", layer.residual, x.out_type);
  if (call.has("valid")) x.valid = call.input<uint8_t>("valid", {x.batch});
  x.out = call.output(x.out_type, layer.out);
}

}  // namespace frcnn::bind

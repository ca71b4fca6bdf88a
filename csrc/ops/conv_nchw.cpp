#include "common/conv_nchw.h"

#include <algorithm>

#include "ops/call.h"

namespace frcnn::bind {
namespace {

constexpr int64_t kMaxStep = 64;

// An input of rows or of maps, whose sizes are recorded in `maps`.
const float* read_maps(Call& call, const char* name, bool rows, MapShape& maps) {
  const Dim batch = any(maps.batch), channels = any(maps.channels);
  const Dim height = any(maps.height), width = any(maps.width);
  maps.height = maps.width = 1;
  if (rows) return call.input<float>(name, {batch, channels});
  return maps.last ? call.input<float>(name, {batch, height, width, channels})
                   : call.input<float>(name, {batch, channels, height, width});
}

Shape shape_of(const MapShape& maps, bool rows) {
  if (rows) return {maps.batch, maps.channels};
  return maps.last ? Shape{maps.batch, maps.height, maps.width, maps.channels}
                   : Shape{maps.batch, maps.channels, maps.height, maps.width};
}

const float* read_like(Call& call, const char* name, bool rows, const MapShape& maps) {
  const Shape shape = shape_of(maps, rows);
  const int64_t* d = shape.dims;
  return rows ? call.input<float>(name, {d[0], d[1]})
              : call.input<float>(name, {d[0], d[1], d[2], d[3]});
}

void read_residual(Call& call, ConvNchwArgs& x, bool rows) {
  MapShape &given = x.residual_shape, wanted = x.out_shape;
  wanted.last = given.last;
  read_maps(call, "residual", rows, given);
  x.half_residual =
      given.height == (wanted.height + 1) / 2 && given.width == (wanted.width + 1) / 2;
  if (x.half_residual) wanted.height = given.height, wanted.width = given.width;
  x.residual = read_like(call, "residual", rows, wanted);
}

void read_weight(Call& call, ConvNchwArgs& x, bool rows) {
  MapShape &in = x.x_shape, &out = x.out_shape;
  x.size_y = x.size_x = 1;
  const Dim outputs = any(out.channels);
  x.weight =
      rows ? call.input<float>("weight", {outputs, in.channels})
           : call.input<float>("weight", {outputs, in.channels, any(x.size_y), any(x.size_x)});
  const Shape weight = call.tensors.peek("weight").shape;
  if (weight.size() <= 0) reject("weight must not be empty, got " + weight.text());
  const int64_t spare_rows = in.height + x.padding.top + x.padding.bottom - x.size_y;
  const int64_t spare_columns = in.width + x.padding.left + x.padding.right - x.size_x;
  if (in.height < 1 || in.width < 1 || spare_rows < 0 || spare_columns < 0) {
    reject("x " + shape_of(in, rows).text() + " is smaller than a window of weight " +
           weight.text());
  }
  out.height = spare_rows / x.stride + 1, out.width = spare_columns / x.stride + 1;
}

void read_transposed_weight(Call& call, ConvNchwArgs& x, bool rows) {
  MapShape &in = x.x_shape, &out = x.out_shape;
  const Margins m = x.padding;
  if (rows || call.has("norm") || call.has("residual") || m.top + m.bottom + m.left + m.right) {
    reject("a transposed layer takes maps, and no norm, residual or padding");
  }
  x.size_y = x.size_x = x.stride;
  x.weight = call.input<float>("weight", {in.channels, any(out.channels), x.stride, x.stride});
  if (std::min({in.channels, in.height, in.width, out.channels}) < 1) {
    reject("weight and the maps of x must not be empty");
  }
  out.height = in.height * x.stride, out.width = in.width * x.stride;
}

// Returns whether the layer is a dense one.
bool read_layer(Call& call, ConvNchwArgs& x) {
  MapShape &in = x.x_shape, &out = x.out_shape;
  const bool rows = call.rank("x") == 2;
  int64_t margins[4];
  call.integers("padding", margins, 4, 0, kMaxStep);
  if (!rows) x.padding = {margins[0], margins[1], margins[2], margins[3]};
  x.stride = call.integer("stride", 1, kMaxStep);
  x.epsilon = float(call.number("epsilon", 0, 1e9));
  x.relu = call.flag("relu");
  x.transposed = call.flag("transposed");
  in.last = call.flag("x_last");
  out.last = call.flag("out_last");
  x.residual_shape.last = call.flag("residual_last");

  x.x = read_maps(call, "x", rows, in);
  x.transposed ? read_transposed_weight(call, x, rows) : read_weight(call, x, rows);
  out.batch = in.batch;

  if (call.has("bias")) x.bias = call.input<float>("bias", {out.channels});
  if (call.has("norm")) {
    if (call.tensors.count("norm") != 4) reject("norm must be gamma, beta, mean and variance");
    int item = 0;
    for (const float** term : {&x.gamma, &x.beta, &x.mean, &x.variance}) {
      *term = call.input<float>({"norm", item++}, {out.channels});
    }
  }
  if (call.has("residual")) read_residual(call, x, rows);
  return rows;
}

}  // namespace

FRCNN_OP(convolve_nchw, ConvNchwArgs) {
  const bool rows = read_layer(call, x);
  x.out = call.output<float>(shape_of(x.out_shape, rows));
}

FRCNN_OP(convolve_nchw_backward, ConvNchwArgs) {
  const bool rows = read_layer(call, x), input_gradient = call.flag("input_gradient");
  x.out = const_cast<float*>(read_like(call, "out", rows, x.out_shape));
  x.grad = read_like(call, "grad", rows, x.out_shape);
  const Shape channels{x.out_shape.channels};
  if (input_gradient) x.grad_x = call.output<float>(shape_of(x.x_shape, rows));
  x.grad_weight = call.output<float>(call.tensors.peek("weight").shape);
  if (call.has("bias")) x.grad_bias = call.output<float>(channels);
  if (call.has("norm")) {
    x.grad_gamma = call.output<float>(channels);
    x.grad_beta = call.output<float>(channels);
  }
  if (call.has("residual")) x.grad_residual = call.output<float>(shape_of(x.residual_shape, rows));
}

}  // namespace frcnn::bind

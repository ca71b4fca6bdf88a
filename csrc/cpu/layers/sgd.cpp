// These ops are bound by memory, so each passes over it once.
#include "common/sgd.h"

#include <cmath>
#include <numeric>
#include <vector>

#include "cpu/kernels.h"

namespace frcnn::cpu {

constexpr int64_t kBlock = 16384;

// Blocks of a fixed size, added in order, give the same bits at any thread count.
void sum_of_squares(const SumOfSquaresArgs& x) {
  std::vector<double> sums(size_t(ceil_div(x.n, kBlock)));
  parallel_ranges(x.n, kBlock, 0.1 * double(x.n), [&](int64_t begin, int64_t end) {
    V lanes = {};
    for (int64_t i = begin; i < end; i += kLanes) {
      const V value = load(x.values + i, end - i);
      lanes = fma(value, value, lanes);
    }
    for (int lane = 0; lane < kLanes; ++lane) sums[size_t(begin / kBlock)] += lanes[lane];
  });
  *x.sum = float(std::accumulate(sums.begin(), sums.end(), 0.0));
}

void sgd_update(const SgdUpdateArgs& args) {
  parallel_ranges(args.n, kBlock, 0.4 * double(args.n), [&](int64_t begin, int64_t end) {
    const SgdUpdateArgs x = args;
    const float rate = x.factors[0], momentum = x.factors[1];
    const float decay = x.factors[2], scale = x.factors[3];
    for (int64_t i = begin; i < end; i += kLanes) {
      const V weights = load(x.weights + i, end - i);
      const V gradient = scale * load(x.gradient + i, end - i) + decay * weights;
      const V velocity = momentum * load(x.velocity + i, end - i) + gradient;
      store(x.velocity + i, velocity, end - i);
      store(x.weights + i, weights - rate * velocity, end - i);
    }
  });
}

void adamw_update(const AdamwUpdateArgs& args) {
  // The means of a unit that gets no gradient sink to subnormals, which some processors crawl on.
  const FloatMode mode(FloatMode::kFlushSubnormals);
  parallel_ranges(args.n, kBlock, 0.6 * double(args.n), [&](int64_t begin, int64_t end) {
    const AdamwUpdateArgs x = args;
    const float rate = x.factors[0], momentum = x.factors[1], decay = x.factors[2];
    const float scale = x.factors[3], square_momentum = x.factors[4], correction = x.factors[5];
    for (int64_t i = begin; i < end; i += kLanes) {
      const V weights = load(x.weights + i, end - i);
      const V gradient = scale * load(x.gradient + i, end - i);
      const V velocity = momentum * load(x.velocity + i, end - i) + (1 - momentum) * gradient;
      const V squares = square_momentum * load(x.squares + i, end - i) +
                        (1 - square_momentum) * (gradient * gradient);
      V root;
      for (int lane = 0; lane < kLanes; ++lane) root[lane] = std::sqrt(squares[lane]);
      const V step = correction * velocity / (root + 1e-8f) + decay * weights;
      store(x.velocity + i, velocity, end - i);
      store(x.squares + i, squares, end - i);
      store(x.weights + i, weights - rate * step, end - i);
    }
  });
}

FRCNN_CPU_KERNEL(adamw_update)
FRCNN_CPU_KERNEL(sum_of_squares)
FRCNN_CPU_KERNEL(sgd_update)

}  // namespace frcnn::cpu

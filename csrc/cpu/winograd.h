// The one-dimensional transforms of Winograd's F(4, 3) (Lavin and Gray, 2016), on vectors.
//
// Four outputs of a three-tap filter g over six inputs d are  A' [(G g) * (B' d)].  The points of
// evaluation are 0, ±p, ±q and infinity. With p q near 1 the rounding error is a few times smaller
// than with the usual 1 and 2.
#pragma once

#include "cpu/simd.h"

namespace frcnn::cpu::winograd {

constexpr int kTile = 4;          // outputs
constexpr int kSpan = kTile + 2;  // inputs, and products
constexpr int kPoints = kSpan * kSpan;

constexpr float kP = 0.625f, kQ = 1.5f, kPP = kP * kP, kQQ = kQ * kQ;
// The denominators of the Lagrange polynomials at 0, ±p and ±q.
constexpr float kAt0 = 1 / (kPP * kQQ);
constexpr float kAtP = 1 / (2 * kPP * (kPP - kQQ)), kAtQ = 1 / (2 * kQQ * (kQQ - kPP));

FRCNN_INLINE V add_times(V sum, float factor, V x) { return fma(splat<V>(factor), x, sum); }

struct Input {  // B'
  static constexpr int kFrom = kSpan, kTo = kSpan;
  static FRCNN_INLINE void apply(const V* d, V* v) {
    v[0] = add_times(add_times(d[4], -(kPP + kQQ), d[2]), kPP * kQQ, d[0]);
    const V even_p = add_times(d[4], -kQQ, d[2]), odd_p = add_times(d[3], -kQQ, d[1]);
    const V even_q = add_times(d[4], -kPP, d[2]), odd_q = add_times(d[3], -kPP, d[1]);
    v[1] = add_times(even_p, kP, odd_p);
    v[2] = add_times(even_p, -kP, odd_p);
    v[3] = add_times(even_q, kQ, odd_q);
    v[4] = add_times(even_q, -kQ, odd_q);
    v[5] = add_times(add_times(d[5], -(kPP + kQQ), d[3]), kPP * kQQ, d[1]);
  }
};

struct Weight {  // G
  static constexpr int kFrom = 3, kTo = kSpan;
  static FRCNN_INLINE void apply(const V* g, V* u) {
    const V even_p = add_times(kAtP * g[0], kAtP * kPP, g[2]);
    const V even_q = add_times(kAtQ * g[0], kAtQ * kQQ, g[2]);
    u[0] = kAt0 * g[0];
    u[1] = add_times(even_p, kAtP * kP, g[1]);
    u[2] = add_times(even_p, -kAtP * kP, g[1]);
    u[3] = add_times(even_q, kAtQ * kQ, g[1]);
    u[4] = add_times(even_q, -kAtQ * kQ, g[1]);
    u[5] = g[2];
  }
};

struct Output {  // A'
  static constexpr int kFrom = kSpan, kTo = kTile;
  static FRCNN_INLINE void apply(const V* m, V* y) {
    const V even_p = m[1] + m[2], odd_p = m[1] - m[2];
    const V even_q = m[3] + m[4], odd_q = m[3] - m[4];
    y[0] = m[0] + even_p + even_q;
    y[1] = add_times(kP * odd_p, kQ, odd_q);
    y[2] = add_times(kPP * even_p, kQQ, even_q);
    y[3] = add_times(add_times(m[5], kPP * kP, odd_p), kQQ * kQ, odd_q);
  }
};

struct OutputGradient {  // A
  static constexpr int kFrom = kTile, kTo = kSpan;
  static FRCNN_INLINE void apply(const V* y, V* m) {
    const V even_p = add_times(y[0], kPP, y[2]), odd_p = add_times(y[1], kPP, y[3]);
    const V even_q = add_times(y[0], kQQ, y[2]), odd_q = add_times(y[1], kQQ, y[3]);
    m[0] = y[0];
    m[1] = add_times(even_p, kP, odd_p);
    m[2] = add_times(even_p, -kP, odd_p);
    m[3] = add_times(even_q, kQ, odd_q);
    m[4] = add_times(even_q, -kQ, odd_q);
    m[5] = y[3];
  }
};

struct WeightGradient {  // G'
  static constexpr int kFrom = kSpan, kTo = 3;
  static FRCNN_INLINE void apply(const V* u, V* g) {
    const V even_p = u[1] + u[2], even_q = u[3] + u[4];
    g[0] = add_times(add_times(kAt0 * u[0], kAtP, even_p), kAtQ, even_q);
    g[1] = add_times(kAtP * kP * (u[1] - u[2]), kAtQ * kQ, u[3] - u[4]);
    g[2] = add_times(add_times(u[5], kAtP * kPP, even_p), kAtQ * kQQ, even_q);
  }
};

// Applies a transform down the columns of read(y, x) and along the rows, and calls
// write(y, x, value).
template <class Transform, class Read, class Write>
FRCNN_INLINE void transform(Read read, Write write) {
  constexpr int kFrom = Transform::kFrom, kTo = Transform::kTo;
  V half[kTo][kFrom], in[kFrom], out[kTo];
#pragma GCC unroll 8
  for (int x = 0; x < kFrom; ++x) {
#pragma GCC unroll 8
    for (int y = 0; y < kFrom; ++y) in[y] = read(y, x);
    Transform::apply(in, out);
#pragma GCC unroll 8
    for (int y = 0; y < kTo; ++y) half[y][x] = out[y];
  }
#pragma GCC unroll 8
  for (int y = 0; y < kTo; ++y) {
    Transform::apply(half[y], out);
#pragma GCC unroll 8
    for (int x = 0; x < kTo; ++x) write(y, x, out[x]);
  }
}

}  // namespace frcnn::cpu::winograd

// ROIAlign of features (B, H, W, C) over rois (R, 5), giving (R, ph, pw, C). Only the shape
// (ph, pw) of `bins` is used. A RoI that names no image pools to zeros.
//
// For each row of bins, the feature rows that it taps are blended into one line, a long copy and a
// long Axpy each. The bins then take their taps from that line.
#include "det_roi.h"

namespace det {

template <class T>
class RoiAlign {
 public:
  __aicore__ inline RoiAlign(TPipe& pipe, GM_ADDR features, GM_ADDR rois, GM_ADDR params,
                             GM_ADDR out, const DetRoiAlignTiling& tiling)
      : params_(params),
        count_(tiling.count),
        channels_(tiling.channels),
        batch_(tiling.batch),
        height_(tiling.height),
        width_(tiling.width),
        pooled_h_(tiling.pooled_h),
        pooled_w_(tiling.pooled_w),
        slab_(tiling.slab),
        line_pixels_(tiling.line) {
    Bind(features_, features, channels_ * batch_ * height_ * width_);
    Bind(rois_, rois, count_ * kRoiFloats);
    Bind(out_, out, count_ * pooled_h_ * pooled_w_ * channels_);
    pipe.InitBuffer(in_, kDoubleBuffer, line_pixels_ * slab_ * sizeof(T));
    pipe.InitBuffer(results_, kDoubleBuffer, pooled_w_ * slab_ * sizeof(T));
    line_ = Reserve<float>(pipe, line_buffer_, line_pixels_ * slab_);
    if constexpr (kHalf) {
      widened_ = Reserve<float>(pipe, widened_buffer_, line_pixels_ * slab_);
      sums_ = Reserve<float>(pipe, sums_buffer_, pooled_w_ * slab_);
    }
    ys_.Init(pipe, pooled_h_, height_, height_);
    xs_.Init(pipe, pooled_w_, width_, width_);
  }

  // The items are slabs of a RoI's channels. They are dealt out in turn, because RoIs of a size,
  // and padding rows, come in runs.
  __aicore__ inline void Process() {
    const int64_t slabs = TileCount(channels_, slab_);
    for (int64_t item = GetBlockIdx(); item < count_ * slabs; item += GetBlockNum()) {
      Pool(item / slabs, item % slabs * slab_);
    }
  }

 private:
  static constexpr bool kHalf = sizeof(T) == 2;
  // Reading over a gap of this many pixels costs less than starting another copy.
  static constexpr int32_t kMaxGap = 1;

  // The RoI's image, or -1 if it pools to zeros.
  __aicore__ inline int32_t BuildTaps(int64_t roi) {
    float row[kRoiFloats];
    for (int32_t i = 0; i < kRoiFloats; ++i) row[i] = rois_.GetValue(roi * kRoiFloats + i);
    if (!(row[0] >= 0.0f && row[0] < static_cast<float>(batch_))) return -1;
    const int32_t image = static_cast<int32_t>(row[0]);
    const bool any = static_cast<float>(image) == row[0] &&
                     ys_.Build(row[2], row[4], params_, 0, height_) &&
                     xs_.Build(row[1], row[3], params_, 0, width_);
    return any ? image : -1;
  }

  __aicore__ inline void Pool(int64_t roi, int64_t channel) {
    const int64_t image = BuildTaps(roi);
    const Rows<T> bins(pooled_w_, TileSize(channel, channels_, slab_), channels_);
    const int32_t count = pooled_w_ * bins.Pitch();
    for (int32_t p = 0; p < pooled_h_; ++p) {
      const LocalTensor<T> result = results_.AllocTensor<T>();
      if constexpr (!kHalf) sums_ = result;
      Duplicate(sums_, 0.0f, count);
      VectorBarrier();
      if (image >= 0 && ys_.Start(p) < ys_.Start(p + 1)) {
        PoolRow(features_[image * height_ * width_ * channels_ + channel], p, bins);
      }
      if constexpr (kHalf) {
        Cast(result, sums_, RoundMode::CAST_RINT, count);
        VectorBarrier();
      }
      Store(results_, out_[(roi * pooled_h_ + p) * pooled_w_ * channels_ + channel], result, bins);
    }
  }

  // Takes the x taps in runs of nearby pixels that fit the line.
  __aicore__ inline void PoolRow(const GlobalTensor<T>& map, int32_t p, const Rows<T>& bins) {
    const int32_t pitch = bins.Pitch();
    for (int32_t tap = 0, q = 0; tap < xs_.Count();) {
      const int32_t left = xs_.Pixel(tap);
      int32_t right = left, end = tap + 1;
      for (; end < xs_.Count(); ++end) {
        const int32_t x = xs_.Pixel(end);
        if (x < left || x > right + 1 + kMaxGap || x - left >= line_pixels_) break;
        right = Greatest(right, x);
      }
      BlendRows(map[left * channels_], p, Rows<T>(right - left + 1, bins.length, channels_));
      for (; tap < end; ++tap) {
        while (tap >= xs_.Start(q + 1)) ++q;
        Axpy(sums_[q * pitch], line_[(xs_.Pixel(tap) - left) * pitch], xs_.Weight(tap), pitch);
        VectorBarrier();
      }
    }
  }

  __aicore__ inline void BlendRows(const GlobalTensor<T>& map, int32_t p, const Rows<T>& pixels) {
    const int32_t count = pixels.count * pixels.Pitch(), first = ys_.Start(p);
    for (int32_t tap = first, end = ys_.Start(p + 1); tap < end; ++tap) {
      LocalTensor<T> row = Load(in_, map[channels_ * width_ * ys_.Pixel(tap)], pixels);
      if constexpr (kHalf) {
        Cast(widened_, row, RoundMode::CAST_NONE, count);
        VectorBarrier();
      } else {
        widened_ = row;
      }
      if (tap == first) {
        Muls(line_, widened_, ys_.Weight(tap), count);
      } else {
        Axpy(line_, widened_, ys_.Weight(tap), count);
      }
      VectorBarrier();
      in_.FreeTensor(row);
    }
  }

  const RoiParams params_;
  const int64_t count_, channels_;
  const int32_t batch_, height_, width_, pooled_h_, pooled_w_, slab_, line_pixels_;
  GlobalTensor<T> features_, out_;
  GlobalTensor<float> rois_;
  InQueue in_;
  OutQueue results_;
  TBuf<TPosition::VECCALC> line_buffer_, widened_buffer_, sums_buffer_;
  Floats line_, widened_, sums_;  // With float features the last two are queue buffers.
  Taps ys_, xs_;
};

}  // namespace det

extern "C" __global__ __aicore__ void det_roi_align(GM_ADDR features, GM_ADDR rois, GM_ADDR bins,
                                                    GM_ADDR params, GM_ADDR pooled,
                                                    GM_ADDR workspace, GM_ADDR tiling) {
  GET_TILING_DATA(sizes, tiling);
  AscendC::TPipe pipe;
  det::RoiAlign<DTYPE_FEATURES> op(pipe, features, rois, params, pooled, sizes);
  op.Process();
}

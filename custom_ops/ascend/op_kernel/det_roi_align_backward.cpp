// The float32 gradient of ROIAlign's features (B, H, W, C), from that of its result (R, ph, pw, C).
// Only the shape of `features` is used.
//
// A core holds a patch of the map in UB, adds in the RoIs that reach it in their order, and writes
// it once. So there are no atomics, and the bits are the same on every run and any number of cores.
#include "det_roi.h"

namespace det {

class RoiAlignBackward {
 public:
  __aicore__ inline RoiAlignBackward(TPipe& pipe, GM_ADDR grad, GM_ADDR rois, GM_ADDR params,
                                     GM_ADDR out, const DetRoiAlignBackwardTiling& tiling)
      : pipe_(pipe),
        params_(params),
        count_(tiling.count),
        channels_(tiling.channels),
        batch_(tiling.batch),
        height_(tiling.height),
        width_(tiling.width),
        pooled_h_(tiling.pooled_h),
        pooled_w_(tiling.pooled_w),
        slab_(tiling.slab),
        patch_h_(tiling.patch_h),
        patch_w_(tiling.patch_w),
        chunk_(tiling.chunk) {
    Bind(grad_, grad, count_ * pooled_h_ * pooled_w_ * channels_);
    Bind(rois_, rois, count_ * kRoiFloats);
    Bind(out_, out, channels_ * batch_ * height_ * width_);
    pipe.InitBuffer(in_, kDoubleBuffer,
                    Greatest(pooled_w_ * slab_, kRoiBatch * kRoiFloats) * sizeof(float));
    pipe.InitBuffer(patches_, kDoubleBuffer, patch_h_ * patch_w_ * slab_ * sizeof(float));
    line_ = Reserve<float>(pipe, line_buffer_, patch_w_ * slab_);
    extents_.Init(pipe, kRoiFloats, chunk_);
    masks_.Init(pipe, kRoiFloats, chunk_);
    scratch_.Init(pipe, 2, kRoiBatch);
    TableOffsets(pipe, scratch_[kOffsets], scratch_[kSpare], kRoiBatch, 1, kRoiFloats, 0);
    ys_.Init(pipe, pooled_h_, height_, patch_h_);
    xs_.Init(pipe, pooled_w_, width_, patch_w_);
  }

  // The items are slabs of a patch's channels. They are dealt out in turn, because RoIs cluster.
  __aicore__ inline void Process() {
    const int64_t slabs = TileCount(channels_, slab_), across = TileCount(width_, patch_w_);
    const int64_t down = TileCount(height_, patch_h_), items = batch_ * down * across * slabs;
    if (count_ <= chunk_) LoadExtents(0);
    for (int64_t item = GetBlockIdx(); item < items; item += GetBlockNum()) {
      const int64_t patch = item / slabs;
      channel_ = item % slabs * slab_;
      left_ = static_cast<int32_t>(patch % across) * patch_w_;
      top_ = static_cast<int32_t>(patch / across % down) * patch_h_;
      right_ = Least(left_ + patch_w_, width_);
      bottom_ = Least(top_ + patch_h_, height_);
      FillPatch(static_cast<int32_t>(patch / across / down));
    }
  }

 private:
  static constexpr int32_t kRoiBatch = 256;
  static constexpr int32_t kOffsets = 0, kSpare = 1;  // the planes of scratch_
  // A sample reaches one pixel, and rounding can move it by less than two more.
  static constexpr float kReach = 3.0f;

  // The planes of extents_ become the image, then the least x and y and the greatest, on the map.
  __aicore__ inline void LoadExtents(int64_t first) {
    const int32_t total = TileSize(first, count_, chunk_);
    for (int32_t at = 0; at < total; at += kRoiBatch) {
      const int32_t n = TileSize(at, total, kRoiBatch);
      Floats rows = Load(in_, rois_[(first + at) * kRoiFloats], Rows<float>(n * kRoiFloats));
      for (int32_t i = 0; i < kRoiFloats; ++i) {
        GatherBy(extents_[i][at], rows, scratch_[kOffsets], i, n);
      }
      VectorBarrier();
      in_.FreeTensor(rows);
      for (int32_t axis = 0; axis < 2; ++axis) {
        MapSide(extents_[1 + axis][at], extents_[3 + axis][at], n);
      }
    }
  }

  __aicore__ inline void MapSide(const Floats& from, const Floats& to, int32_t n) {
    const Floats end = scratch_[kSpare];
    Adds(end, to, params_.far_corner, n);
    VectorBarrier();
    Muls(from, from, params_.scale, n);
    Muls(end, end, params_.scale, n);
    VectorBarrier();
    Max(to, from, end, n);
    VectorBarrier();
    Min(from, from, end, n);
    // A legacy RoI that is inverted or small is one pixel long, from its near corner.
    Adds(to, to, Greatest(params_.min_length, 0.0f), n);
    VectorBarrier();
  }

  // Sets a bit in mask 0 for every RoI of the chunk that may reach the patch.
  __aicore__ inline void FindRois(int32_t image, int32_t lanes) {
    const float first = params_.shift - kReach, last = params_.shift + kReach - 1.0f;
    CompareScalar(masks_[0], extents_[0], static_cast<float>(image), CMPMODE::EQ, lanes);
    CompareScalar(masks_[1], extents_[1], static_cast<float>(right_) + last, CMPMODE::LE, lanes);
    CompareScalar(masks_[2], extents_[2], static_cast<float>(bottom_) + last, CMPMODE::LE, lanes);
    CompareScalar(masks_[3], extents_[3], static_cast<float>(left_) + first, CMPMODE::GE, lanes);
    CompareScalar(masks_[4], extents_[4], static_cast<float>(top_) + first, CMPMODE::GE, lanes);
    masks_.Intersect(kRoiFloats, lanes);
    Order<HardEvent::V_S>(pipe_);
  }

  __aicore__ inline void FillPatch(int32_t image) {
    const Rows<float> pixels(right_ - left_, TileSize(channel_, channels_, slab_), channels_);
    const int32_t row_floats = pixels.count * pixels.Pitch();
    Floats patch = patches_.AllocTensor<float>();
    for (int32_t y = 0; y < bottom_ - top_; ++y) Duplicate(patch[y * row_floats], 0.0f, row_floats);
    VectorBarrier();
    for (int64_t first = 0; first < count_; first += chunk_) {
      const int32_t n = TileSize(first, count_, chunk_);
      if (count_ > chunk_) LoadExtents(first);
      FindRois(image, RoundUp(n, kRepeatFloats));
      for (int32_t word = 0; 16 * word < n; ++word) {
        int32_t bits = masks_.Words(0).GetValue(word);
        for (int32_t i = 16 * word; bits != 0 && i < n; ++i, bits >>= 1) {
          if (bits & 1) AddRoi(patch, first + i, pixels);
        }
      }
    }
    patches_.EnQue(patch);
    patch = patches_.DeQue<float>();
    for (int32_t y = top_; y < bottom_; ++y) {
      const int64_t pixel = (static_cast<int64_t>(image) * height_ + y) * width_ + left_;
      DataCopyPad(out_[pixel * channels_ + channel_], patch[(y - top_) * row_floats],
                  pixels.Copy(false));
    }
    patches_.FreeTensor(patch);
  }

  // Each row of bins is spread along x into one line, which is added to the rows that it taps.
  __aicore__ inline void AddRoi(const Floats& patch, int64_t roi, const Rows<float>& pixels) {
    float row[kRoiFloats];
    for (int32_t i = 1; i < kRoiFloats; ++i) row[i] = rois_.GetValue(roi * kRoiFloats + i);
    if (!ys_.Build(row[2], row[4], params_, top_, bottom_) ||
        !xs_.Build(row[1], row[3], params_, left_, right_)) {
      return;
    }
    int32_t first_bin = 0, end_bin = pooled_w_, low = right_, high = left_;
    while (xs_.Start(first_bin + 1) == 0) ++first_bin;
    while (xs_.Start(end_bin - 1) == xs_.Count()) --end_bin;
    for (int32_t tap = 0; tap < xs_.Count(); ++tap) {
      low = Least(low, xs_.Pixel(tap));
      high = Greatest(high, xs_.Pixel(tap));
    }
    const Rows<float> bins(end_bin - first_bin, pixels.length, channels_);
    const int32_t pitch = pixels.Pitch(), count = (high - low + 1) * pitch;
    for (int32_t p = 0; p < pooled_h_; ++p) {
      const int32_t first_tap = ys_.Start(p), end_tap = ys_.Start(p + 1);
      if (first_tap == end_tap) continue;
      const int64_t bin = (roi * pooled_h_ + p) * pooled_w_ + first_bin;
      Floats grad = Load(in_, grad_[bin * channels_ + channel_], bins);
      Duplicate(line_, 0.0f, count);
      VectorBarrier();
      for (int32_t q = first_bin; q < end_bin; ++q) {
        for (int32_t tap = xs_.Start(q), end = xs_.Start(q + 1); tap < end; ++tap) {
          Axpy(line_[(xs_.Pixel(tap) - low) * pitch], grad[(q - first_bin) * pitch],
               xs_.Weight(tap), pitch);
        }
        VectorBarrier();
      }
      in_.FreeTensor(grad);
      for (int32_t tap = first_tap; tap < end_tap; ++tap) {
        const int32_t at = (ys_.Pixel(tap) - top_) * pixels.count + low - left_;
        Axpy(patch[at * pitch], line_, ys_.Weight(tap), count);
      }
      VectorBarrier();
    }
  }

  TPipe& pipe_;
  const RoiParams params_;
  const int64_t count_, channels_;
  const int32_t batch_, height_, width_, pooled_h_, pooled_w_, slab_, patch_h_, patch_w_, chunk_;
  int64_t channel_;  // With the next four, the patch in hand.
  int32_t left_, top_, right_, bottom_;
  GlobalTensor<float> grad_, rois_, out_;
  InQueue in_;
  OutQueue patches_;
  TBuf<TPosition::VECCALC> line_buffer_;
  Floats line_;
  Planes extents_, scratch_;
  Masks masks_;
  Taps ys_, xs_;
};

}  // namespace det

extern "C" __global__ __aicore__ void det_roi_align_backward(GM_ADDR grad, GM_ADDR rois,
                                                             GM_ADDR features, GM_ADDR params,
                                                             GM_ADDR result, GM_ADDR workspace,
                                                             GM_ADDR tiling) {
  GET_TILING_DATA(sizes, tiling);
  AscendC::TPipe pipe;
  det::RoiAlignBackward op(pipe, grad, rois, params, result, sizes);
  op.Process();
}

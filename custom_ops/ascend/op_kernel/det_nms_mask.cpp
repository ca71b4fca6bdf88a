// Greedy NMS of boxes (N, 4) within each of their groups (N,). The groups ascend, and each group's
// boxes are best first. The result (N,) is 1 for a kept box. A box with a NaN is never kept and
// never suppresses, which also serves for padding. The one parameter is the IoU threshold.
//
// Greedy NMS is sequential, so each group (an image, level or class) goes to one core. Every kept
// box raises the "worst overlap" of a tile's later boxes in one vector pass, and now and then the
// suppressed ones are squeezed out. Before a tile is walked, the boxes kept from earlier tiles are
// streamed past it, so a group may be of any size.
#include "det_boxes.h"

namespace det {

class NmsMask {
 public:
  __aicore__ inline NmsMask(TPipe& pipe, GM_ADDR boxes, GM_ADDR groups, GM_ADDR params,
                            GM_ADDR keep, const DetNmsMaskTiling& tiling)
      : pipe_(pipe), n_(tiling.n), tile_(tiling.tile) {
    Bind(boxes_, boxes, 4 * n_);
    Bind(groups_, groups, n_);
    Bind(keep_, keep, n_);
    GlobalTensor<float> values;
    Bind(values, params, 1);
    threshold_ = values.GetValue(0);

    pipe.InitBuffer(boxes_in_, kDoubleBuffer, 4 * tile_ * sizeof(float));
    pipe.InitBuffer(keep_in_, 1, tile_ * sizeof(int32_t));
    pipe.InitBuffer(keep_out_, 1, tile_ * sizeof(int32_t));
    planes_.Init(pipe, kBoxPlanes + 2, tile_);
    pairs_.Init(pipe, kBoxPlanes, tile_);
    masks_.Init(pipe, 4, tile_);
  }

  // A core takes the groups that start within its share of the boxes.
  __aicore__ inline void Process() {
    const Share share(n_);
    for (int64_t start = share.begin == 0 ? 0 : GroupEnd(share.begin - 1); start < share.end;) {
      const int64_t size = GroupEnd(start) - start;
      for (int64_t first = 0; first < size; first += tile_) {
        Tile(start, first, TileSize(first, size, tile_));
      }
      start += size;
    }
  }

 private:
  // The last planes of planes_: each box's place in the tile, and its worst overlap so far.
  static constexpr int32_t kPlace = kBoxPlanes, kWorst = kBoxPlanes + 1;
  // Squeezing costs about as much as one pass.
  static constexpr int32_t kPassesPerSqueeze = 16;

  __aicore__ inline int64_t GroupEnd(int64_t member) {
    const int32_t group = groups_.GetValue(member);
    int64_t end = n_;
    while (member + 1 < end) {
      const int64_t middle = (member + end) / 2;
      if (groups_.GetValue(middle) == group) {
        member = middle;
      } else {
        end = middle;
      }
    }
    return end;
  }

  __aicore__ inline void Tile(int64_t start, int64_t first, int32_t count) {
    const Ints keep = keep_out_.AllocTensor<int32_t>();
    Duplicate(keep, static_cast<int32_t>(0), count);
    LoadTile(start + first, count);
    if (first > 0) Order<HardEvent::MTE3_MTE2>(pipe_);
    for (int64_t earlier = 0; earlier < first && next_ < end_; earlier += tile_) {
      SuppressByEarlier(start + earlier);
    }
    Order<HardEvent::V_S>(pipe_);
    while (next_ < end_) {
      const int32_t i = next_++;
      if (planes_[kWorst].GetValue(i) > threshold_) continue;
      keep.SetValue(static_cast<int32_t>(planes_[kPlace].GetValue(i)), static_cast<int32_t>(1));
      float box[kBoxPlanes];
      for (int32_t k = 0; k < kBoxPlanes; ++k) box[k] = planes_[k].GetValue(i);
      Suppress(box);
      Order<HardEvent::V_S>(pipe_);
    }
    Order<HardEvent::S_MTE3>(pipe_);
    Store(keep_out_, keep_[start + first], keep, Rows<int32_t>(count));
  }

  __aicore__ inline void LoadTile(int64_t first, int32_t count) {
    Floats rows = Load(boxes_in_, boxes_[4 * first], Rows<float>(4 * count));
    Split(planes_, 0, rows, count);
    boxes_in_.FreeTensor(rows);
    Ramp(pipe_, planes_[kPlace], count);
    const int32_t lanes = RoundUp(count, kRepeatFloats);
    for (int32_t i = 0; i < 4; ++i) Compare(masks_[i], planes_[i], planes_[i], CMPMODE::EQ, lanes);
    masks_.Intersect(4, lanes);
    Retain(count);
    if (end_ == 0) return;
    MeasureAreas(planes_, pairs_, masks_, 0.0f, RoundUp(end_, kRepeatFloats));
    ReplaceDegenerate(planes_, masks_, RoundUp(end_, kRepeatFloats));
  }

  // Of the first `count` boxes, moves those with a bit in mask 0 to the front, all undecided.
  __aicore__ inline void Retain(int32_t count) {
    uint64_t retained = 0;
    for (int32_t k = 0; k <= kPlace; ++k) {
      GatherMask(pairs_[0], planes_[k], masks_[0].ReinterpretCast<uint32_t>(), true,
                 static_cast<uint32_t>(count), {1, 1, 8, 0}, retained);
      VectorBarrier();
      if (retained == 0) break;
      Muls(planes_[k], pairs_[0], 1.0f, static_cast<int32_t>(retained));
      VectorBarrier();
    }
    next_ = passes_ = 0;
    end_ = static_cast<int32_t>(retained);
    Duplicate(planes_[kWorst], 0.0f, count);
    VectorBarrier();
  }

  __aicore__ inline void SuppressByEarlier(int64_t first) {
    Floats rows = Load(boxes_in_, boxes_[4 * first], Rows<float>(4 * tile_));
    Ints kept = Load(keep_in_, keep_[first], Rows<int32_t>(tile_));
    Order<HardEvent::MTE2_S>(pipe_);
    for (int32_t i = 0; i < tile_; ++i) {
      if (kept.GetValue(i) == 0) continue;
      float box[kBoxPlanes];
      for (int32_t k = 0; k < 4; ++k) box[k] = rows.GetValue(4 * i + k);
      const float width = box[kX2] - box[kX1];
      box[kArea] = width * (box[kY2] - box[kY1]);
      if (width > 0.0f && box[kArea] > 0.0f && box[kArea] <= kLargest) Suppress(box);
    }
    boxes_in_.FreeTensor(rows);
    keep_in_.FreeTensor(kept);
  }

  __aicore__ inline void Suppress(const float* box) {
    if (next_ == end_) return;
    // Starting on a block reaches back over a few boxes, which are already decided.
    const int32_t begin = next_ / kBlockFloats * kBlockFloats, count = end_ - begin;
    const Floats worst = planes_[kWorst];
    for (int32_t k = 0; k < kBoxPlanes; ++k) {
      Pair(pairs_[k], planes_[k][begin], box[k], k, false, count);
    }
    PairIou(pairs_[0], pairs_, 0.0f, count);
    Max(worst[begin], worst[begin], pairs_[0], count);
    VectorBarrier();
    if (++passes_ < kPassesPerSqueeze || count <= kRepeatFloats) return;
    if (next_ > 0) Duplicate(worst, kLargest, next_);
    VectorBarrier();
    CompareScalar(masks_[0], worst, threshold_, CMPMODE::LE, RoundUp(end_, kRepeatFloats));
    VectorBarrier();
    Retain(end_);
  }

  TPipe& pipe_;
  const int64_t n_;
  const int32_t tile_;
  int32_t next_, end_;  // The undecided boxes of the tile.
  int32_t passes_;      // Since the last squeeze.
  float threshold_;
  GlobalTensor<float> boxes_;
  GlobalTensor<int32_t> groups_, keep_;
  InQueue boxes_in_, keep_in_;
  OutQueue keep_out_;
  Planes planes_, pairs_;
  Masks masks_;
};

}  // namespace det

extern "C" __global__ __aicore__ void det_nms_mask(GM_ADDR boxes, GM_ADDR groups, GM_ADDR params,
                                                   GM_ADDR keep, GM_ADDR workspace,
                                                   GM_ADDR tiling) {
  GET_TILING_DATA(sizes, tiling);
  AscendC::TPipe pipe;
  det::NmsMask op(pipe, boxes, groups, params, keep, sizes);
  op.Process();
}

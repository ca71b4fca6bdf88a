#include "cpu/roi_taps.h"

#include <tuple>

#include "ops/call.h"

namespace frcnn::cpu {
namespace {

int64_t group_of(const RoiAlignArgs& x, int64_t row) {
  const float* roi = x.rois + 5 * row;
  if (!std::all_of(roi, roi + 5, [](float v) { return std::isfinite(v); })) return -1;
  if (x.padded && roi[0] == -1) return -1;
  if (roi[0] < 0 || double(roi[0]) >= double(x.batch) || roi[0] != std::floor(roi[0])) {
    reject("rois row " + std::to_string(row) + " has image index " + number_text(roi[0]) +
           ", but the batch holds " + std::to_string(x.batch) + " images");
  }
  const int level = roi_level(read_box(roi + 1), x.finest_scale, x.offset, x.num_levels);
  return level * x.batch + int64_t(roi[0]);
}

std::pair<RoiAxis, RoiAxis> axes_of(const RoiAlignArgs& x, const RoiTaps& roi) {
  const RoiLevel& level = x.levels[roi.group / x.batch];
  const Box b = read_box(x.rois + 5 * roi.row + 1);
  return {roi_axis(b.y1, b.y2, level.scale, x.pooled_h, x.sampling_ratio, x.mode, level.height),
          roi_axis(b.x1, b.x2, level.scale, x.pooled_w, x.sampling_ratio, x.mode, level.width)};
}

// Returns the number of taps. Pixels ascend, so a repeated one is among the last two.
int32_t bin_taps(const RoiAxis& axis, int bin, Tap* taps) {
  int32_t count = 0;
  const auto add = [&](int32_t at, float weight) {
    if (count > 0 && taps[count - 1].at == at) {
      taps[count - 1].weight += weight;
    } else if (count > 1 && taps[count - 2].at == at) {
      taps[count - 2].weight += weight;
    } else {
      taps[count++] = {at, weight};
    }
  };
  const float share = 1.0f / float(axis.samples);
  int first, last;
  axis.on_map(bin, first, last);
  for (int i = first; i < last; ++i) {
    Neighbours n;
    if (!neighbours(axis.position(bin, axis.bin < 0 ? last - 1 - i : i), axis.size, n)) continue;
    add(n.low, (1 - n.fraction) * share);
    if (n.fraction > 0) add(n.high, n.fraction * share);
  }
  return count;
}

void fill(const RoiAxis& axis, int bins, AxisTaps& out, int32_t* counts) {
  out.count = out.end_bin = out.end = 0, out.first_bin = bins, out.first = axis.size;
  for (int bin = 0; bin < bins; ++bin) {
    Tap* taps = out.taps + int64_t(bin) * out.stride;
    const int32_t count = counts[bin] = bin_taps(axis, bin, taps);
    if (count == 0) continue;
    out.count = std::max(out.count, count);
    out.first_bin = std::min(out.first_bin, bin), out.end_bin = bin + 1;
    out.first = std::min(out.first, taps[0].at),
    out.end = std::max(out.end, taps[count - 1].at + 1);
  }
  for (int bin = out.first_bin; bin < out.end_bin; ++bin) {
    Tap* taps = out.taps + int64_t(bin) * out.stride;
    const Tap nothing{counts[bin] ? taps[counts[bin] - 1].at : out.first, 0.0f};
    std::fill(taps + counts[bin], taps + out.count, nothing);
  }
}

}  // namespace

RoiPlan::RoiPlan(const RoiAlignArgs& x) : rois_(x.count), starts_(x.batch * x.num_levels + 2) {
  int64_t total = 0;
  for (int64_t row = 0; row < x.count; ++row) {
    RoiTaps& roi = rois_[row];
    roi.row = row, roi.group = group_of(x, row);
    if (roi.group < 0) continue;
    const auto [y, x_axis] = axes_of(x, roi);
    roi.y.stride = std::min(2 * y.samples, y.size);
    roi.x.stride = std::min(2 * x_axis.samples, x_axis.size);
    total += int64_t(roi.y.stride) * x.pooled_h + int64_t(roi.x.stride) * x.pooled_w;
  }
  taps_ = std::make_unique<Buffer<Tap>>(total);
  Tap* next = taps_->data();
  for (RoiTaps& roi : rois_) {
    roi.y.taps = next, next += int64_t(roi.y.stride) * x.pooled_h;
    roi.x.taps = next, next += int64_t(roi.x.stride) * x.pooled_w;
  }
  parallel_ranges(x.count, 64, 3.0 * double(total), [&](int64_t begin, int64_t end) {
    const Buffer<int32_t> counts(std::max(x.pooled_h, x.pooled_w));
    for (RoiTaps* roi = &rois_[begin]; roi < rois_.data() + end; ++roi) {
      if (roi->group < 0) continue;
      const auto [y, x_axis] = axes_of(x, *roi);
      fill(y, x.pooled_h, roi->y, counts);
      fill(x_axis, x.pooled_w, roi->x, counts);
      if (roi->y.count == 0 || roi->x.count == 0) roi->group = -1;
    }
  });
  std::sort(rois_.begin(), rois_.end(), [](const RoiTaps& a, const RoiTaps& b) {
    return std::tie(a.group, a.y.first, a.row) < std::tie(b.group, b.y.first, b.row);
  });
  for (const RoiTaps& roi : rois_) ++starts_[roi.group + 2];
  for (size_t i = 1; i < starts_.size(); ++i) starts_[i] += starts_[i - 1];
  choose_method(x);
}

// By rough costs in cycles. The thread count has no say, since the methods round differently.
void RoiPlan::choose_method(const RoiAlignArgs& x) {
  constexpr int64_t kLargestSlab = 16 << 20;
  const double slabs = double(ceil_div(x.channels, kLanes)), bins = double(x.pooled_h) * x.pooled_w;
  const double step = x.channels_last ? double(x.channels) : 1;
  const double lines = double(x.pooled_h) * double(x.channels) / step;
  double of_channels = 0, of_lines = 0;
  bool slabs_fit = true;
  for (int64_t group = 0; group < x.batch * x.num_levels; ++group) {
    double pixels = 0;
    for (const RoiTaps* roi = begin(group); roi < end(group); ++roi) {
      const double across = roi->x.count, down = roi->y.count, span = roi->x.end - roi->x.first;
      pixels += (span + kLanes) * (roi->y.end - roi->y.first);
      of_channels += slabs * (100 + bins * (4 + across * down * (x.channels_last ? 1.5 : 0.5)));
      const double columns = step * std::min(span, 8 * across * x.pooled_w);
      of_lines +=
          400 + lines * double(ceil_div(roi->y.count, 4)) * (40 + 8 * columns / kLanes) +
          std::ceil(lines / kLanes) * (100 + 4 * columns + step * x.pooled_w * (4 + across));
    }
    if (x.channels_last) continue;
    const RoiLevel& level = x.levels[group / x.batch];
    of_channels += 5 * slabs * std::min(pixels, double(level.height * level.width));
    slabs_fit &= tallest(begin(group), end(group)) * level.width * sizeof(V) <= kLargestSlab;
  }
  by_lines = !slabs_fit || (of_lines < of_channels && step < kLanes);
  work = 0.3 * (by_lines ? of_lines : of_channels);
}

}  // namespace frcnn::cpu

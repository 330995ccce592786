#include "train/research/loss_plot.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <vector>

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "base/json.h"
#include "base/strings.h"

namespace hearth::train {
namespace {

constexpr double plot_width = 880;
constexpr double plot_height = 480;
constexpr double frame_left = 72;
constexpr double frame_right = plot_width - 36;
constexpr double frame_top = 76;
constexpr double frame_bottom = plot_height - 58;
constexpr double largest_loss = 1e9;  // keeps sums and ranges finite
constexpr std::string_view raw_color = "#f3bf9f";
constexpr std::string_view smooth_color = "#c2410c";

/// A range of values laid over a range of pixels, with ticks at 1, 2 or 5 times a power of ten.
struct Axis {
  double low, high, tick, from, to;

  Axis(double least, double most, double finest_tick, double start, double end)
      : from(start), to(end) {
    const double rough = std::max({(most - least) / 8, std::abs(most) * 1e-9, finest_tick});
    const double power = std::pow(10, std::floor(std::log10(rough)));
    tick = power * (rough <= power ? 1 : rough <= 2 * power ? 2 : rough <= 5 * power ? 5 : 10);
    low = std::floor(least / tick) * tick;
    high = std::max(most, low + tick);
  }

  double pixel(double value) const {
    return from + (to - from) * (std::clamp(value, low, high) - low) / (high - low);
  }

  std::vector<double> ticks() const {
    std::vector<double> values;
    for (int i = 0; i <= (high - low) / tick + 1e-6; ++i) values.push_back(low + i * tick);
    return values;
  }

  std::string label(double value) const {
    if (tick >= 1e6) return fmt::format("{:.0f}{}", value / 1e6, value == 0 ? "" : "M");
    if (tick >= 1e3) return fmt::format("{:.0f}{}", value / 1e3, value == 0 ? "" : "k");
    return fmt::format("{:.{}f}", value, std::max(0, int(std::ceil(-std::log10(tick) - 1e-6))));
  }
};

/// Its top cuts off rare spikes, which would flatten all the rest.
Axis loss_axis(std::span<const LossPoint> points) {
  std::vector<double> losses;
  for (const LossPoint& point : points) losses.push_back(point.loss);
  if (losses.empty()) losses = {0, 1};
  const double first = losses.front();
  const auto usual = losses.begin() + (losses.size() - 1) * 9 / 10;
  std::ranges::nth_element(losses, usual);
  const auto [least, most] = std::ranges::minmax(losses);
  const double top = std::min(most, least + 1.5 * (std::max(first, *usual) - least));
  Axis axis(least, top, 1e-3, frame_bottom, frame_top);
  axis.high = std::ceil(axis.high / axis.tick - 1e-6) * axis.tick;
  return axis;
}

/// A centred mean, which does not lag. It narrows towards the start, where the loss falls steeply.
std::vector<LossPoint> smoothed(std::span<const LossPoint> points) {
  std::vector<double> sums{0};
  for (const LossPoint& point : points) sums.push_back(sums.back() + point.loss);
  std::vector<LossPoint> means;
  for (size_t i = 0; i < points.size(); ++i) {
    const size_t reach = std::min(i / 5, 1 + points.size() / 60);
    const size_t end = std::min(points.size(), i + reach + 1);
    means.push_back({points[i].step, (sums[end] - sums[i - reach]) / double(end - i + reach)});
  }
  return means;
}

/// Of the points in one column of pixels, only the lowest and the highest are drawn.
std::string curve(std::span<const LossPoint> points, const Axis& x, const Axis& y,
                  std::string_view color, double width) {
  const auto column = [&](const LossPoint& point) { return int(x.pixel(double(point.step))); };
  std::string path;
  const auto draw = [&](const LossPoint& point) {
    path += fmt::format("{:.1f},{:.1f} ", x.pixel(double(point.step)), y.pixel(point.loss));
  };
  for (auto first = points.begin(); first != points.end();) {
    const auto last = std::find_if(first, points.end(),
                                   [&](const LossPoint& p) { return column(p) != column(*first); });
    const auto [least, most] = std::ranges::minmax_element(first, last, {}, &LossPoint::loss);
    draw(*std::min(least, most));
    if (least != most) draw(*std::max(least, most));
    first = last;
  }
  return fmt::format(R"(<polyline fill="none" stroke="{}" stroke-width="{}" points="{}"/>)"
                     "\n",
                     color, width, path);
}

std::string svg_text(double x, double y, std::string_view anchor, std::string_view text,
                     std::string_view attributes = "") {
  return fmt::format("<text x=\"{:.1f}\" y=\"{:.1f}\" text-anchor=\"{}\"{}>{}</text>\n", x, y,
                     anchor, attributes, text);
}

std::string svg_line(double x1, double y1, double x2, double y2, std::string_view color,
                     double width = 1) {
  return fmt::format(
      "<path d=\"M{:.1f},{:.1f}L{:.1f},{:.1f}\" stroke=\"{}\" stroke-width=\"{}\"/>\n", x1, y1, x2,
      y2, color, width);
}

std::string xml_escaped(std::string_view text) {
  // The way through JSON replaces invalid UTF-8, for which a viewer would refuse the whole file.
  const std::string valid = Json::parse(json_string(printable(text)));
  std::string escaped;
  for (const char c : valid) {
    escaped += c == '&' ? "&amp;" : c == '<' ? "&lt;" : c == '>' ? "&gt;" : std::string(1, c);
  }
  return escaped;
}

std::string grid_and_legend(const Axis& x, const Axis& y) {
  std::string svg;
  for (const double value : y.ticks()) {
    svg += svg_line(frame_left, y.pixel(value), frame_right, y.pixel(value), "#e7e5e4");
    svg += svg_text(frame_left - 10, y.pixel(value) + 4, "end", y.label(value));
  }
  for (const double value : x.ticks()) {
    svg += svg_line(x.pixel(value), frame_bottom, x.pixel(value), frame_bottom + 5, "#78716c");
    svg += svg_text(x.pixel(value), frame_bottom + 21, "middle", x.label(value));
  }
  svg += svg_line(frame_left, frame_bottom, frame_right, frame_bottom, "#78716c");
  svg += svg_text((frame_left + frame_right) / 2, plot_height - 14, "middle", "step");
  svg += svg_text(-(frame_top + frame_bottom) / 2, 22, "middle", "training loss",
                  R"svg( transform="rotate(-90)")svg");
  svg += svg_line(frame_right - 200, 52, frame_right - 180, 52, raw_color, 2);
  svg += svg_text(frame_right - 174, 56, "start", "each step");
  svg += svg_line(frame_right - 92, 52, frame_right - 72, 52, smooth_color, 2);
  return svg + svg_text(frame_right - 66, 56, "start", "smoothed");
}

}  // namespace

std::string loss_plot_svg(std::span<const LossPoint> points, std::string_view title) {
  const auto [first, last] = points.empty() ? std::ranges::minmax_result<LossPoint>{}
                                            : std::ranges::minmax(points, {}, &LossPoint::step);
  const Axis x(double(first.step), double(last.step), 1, frame_left, frame_right);
  std::vector<LossPoint> finite;
  std::set<int> broken_columns;
  for (const auto [step, loss] : points) {
    if (std::isfinite(loss)) {
      finite.push_back({step, std::clamp(loss, -largest_loss, largest_loss)});
    } else {
      broken_columns.insert(int(x.pixel(double(step))));
    }
  }
  const Axis y = loss_axis(finite);

  std::string svg = fmt::format(
      R"(<svg xmlns="http://www.w3.org/2000/svg" width="{0}" height="{1}" viewBox="0 0 {0} {1}" )"
      R"(font-family="system-ui, sans-serif" font-size="13" fill="#57534e" )"
      R"(stroke-linejoin="round">)"
      "\n<title>{2}</title>\n<rect width=\"{0}\" height=\"{1}\" fill=\"white\"/>\n",
      plot_width, plot_height, xml_escaped(title));
  svg += svg_text(frame_left, 34, "start", xml_escaped(title),
                  R"( font-size="17" font-weight="600" fill="#1c1917")");
  svg += grid_and_legend(x, y);

  std::string caption = points.empty() ? "no steps" : "no finite loss";
  if (!finite.empty()) {
    const std::vector<LossPoint> means = smoothed(finite);
    const LossPoint end = means.back();
    svg += curve(finite, x, y, raw_color, 1) + curve(means, x, y, smooth_color, 2);
    svg += fmt::format("<circle cx=\"{:.1f}\" cy=\"{:.1f}\" r=\"3.5\" fill=\"{}\"/>\n",
                       x.pixel(double(end.step)), y.pixel(end.loss), smooth_color);
    caption = fmt::format("{:.4g} at step {}", end.loss, end.step);
    if (!broken_columns.empty())
      caption += fmt::format("; {} not finite", points.size() - finite.size());
  }
  for (const int column : broken_columns)
    svg += svg_line(column, frame_top - 5, column, frame_top + 5, "#dc2626", 2);
  return svg + svg_text(frame_left, 56, "start", caption) + "</svg>\n";
}

}  // namespace hearth::train

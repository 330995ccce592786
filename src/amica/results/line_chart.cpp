#include "amica/results/line_chart.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include <fmt/core.h>

namespace hearth::amica {
namespace {

struct ChartAxis {
  double low, high;
  double from, to;  // in pixels

  double place(double value) const {
    return high > low ? std::lerp(from, to, (value - low) / (high - low)) : (from + to) / 2;
  }

  std::vector<double> ticks(double pixels_apart) const {
    if (high - low <= 1e-9 * std::abs(high)) return {low};
    const double least = (high - low) * pixels_apart / std::abs(to - from);
    const double decade = std::pow(10, std::floor(std::log10(least)));
    const double step = decade * (least <= 2 * decade ? 2 : least <= 5 * decade ? 5 : 10);
    std::vector<double> values;
    for (auto i = std::llround(std::ceil(low / step)); i * step <= high; ++i)
      values.push_back(i * step);
    return values;
  }
};

}  // namespace

std::string LineChart::draw(std::span<const double> values) const {
  if (values.empty()) return "";
  const auto [lowest, highest] = std::ranges::minmax(values);
  const ChartAxis x{first_x, first_x + x_step * (values.size() - 1), 1.0 * margin, width - 14.0};
  const ChartAxis y{lowest, highest, height - 28.0, 6};
  std::string grid, numbers, line;
  for (const double tick : x.ticks(std::max(24, width / 12))) {
    grid += fmt::format("M{:.0f} {}V{}", x.place(tick), y.from, y.to);
    numbers +=
        fmt::format(R"(<text x="{:.0f}" y="{}">{:g}</text>)", x.place(tick), height - 16, tick);
  }
  for (const double tick : y.ticks(std::max(16, height / 8))) {
    grid += fmt::format("M{} {:.0f}H{}", x.from, y.place(tick), x.to);
    numbers += fmt::format(R"(<text x="{}" y="{:.0f}" text-anchor="end">{:.8g}</text>)", margin - 4,
                           y.place(tick) + 3, tick);
  }
  const size_t stride = values.size() / 4000 + 1;
  for (size_t i = 0; i < values.size(); i += stride)
    line += fmt::format("{:.1f},{:.1f} ", x.place(first_x + x_step * i), y.place(values[i]));
  return fmt::format(
      R"(<svg width="{0}" height="{1}" viewBox="0 0 {0} {1}"><path d="{2}" stroke="#e2e2e2"/>)"
      R"(<g font-size="10" text-anchor="middle" fill="#555">{3}<text x="{4}" y="{5}">{6}</text></g>)"
      R"(<polyline points="{7}" fill="none" stroke="#184f96" stroke-width="1.3"/></svg>)",
      width, height, grid, numbers, (x.from + x.to) / 2, height - 3, x_label, line);
}

}  // namespace hearth::amica

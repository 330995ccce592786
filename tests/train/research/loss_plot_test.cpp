#include "train/research/loss_plot.h"

#include <algorithm>
#include <cmath>
#include <sstream>
#include <vector>

#include "support/helpers.h"

namespace hearth::train {
namespace {

using testing::HasSubstr;
using testing::Not;

struct Pixel {
  double x, y;
};

/// Of the raw curve, which is 0, or the smoothed one.
std::vector<Pixel> pixels_of(const std::string& svg, int curve) {
  constexpr std::string_view key = "points=\"";
  const size_t start = (curve == 0 ? svg.find(key) : svg.rfind(key)) + key.size();
  std::istringstream list(svg.substr(start, svg.find('"', start) - start));
  std::vector<Pixel> pixels;
  Pixel pixel{};
  for (char comma = 0; list >> pixel.x >> comma >> pixel.y;) pixels.push_back(pixel);
  return pixels;
}

/// Where a tick's label stands along its axis.
double place_of(const std::string& svg, const std::string& label, char axis) {
  const size_t text = svg.find(fmt::format("\"{}\">{}<", axis == 'x' ? "middle" : "end", label));
  return std::stod(svg.substr(svg.rfind(fmt::format(" {}=\"", axis), text) + 4));
}

TEST(LossPlot, PutsEachPointByItsTicks) {
  const std::vector<LossPoint> points{{0, 9}, {400, 5}, {800, 3}};
  const std::string svg = loss_plot_svg(points, "run");
  const std::vector<Pixel> drawn = pixels_of(svg, 0);
  ASSERT_EQ(drawn.size(), 3);
  EXPECT_NEAR(drawn[1].x, place_of(svg, "400", 'x'), 0.1);
  EXPECT_NEAR(drawn[1].y, place_of(svg, "5", 'y'), 5);
  EXPECT_NEAR((drawn[1].y - drawn[0].y) / (drawn[2].y - drawn[1].y), 2, 0.01);
  EXPECT_LT(drawn[0].y, drawn[2].y);
}

TEST(LossPlot, AMillionStepsStaySmallAndShowTheirSpreadButNoSpike) {
  std::vector<LossPoint> points;
  for (int step = 0; step < 1'000'000; ++step) points.push_back({step, step % 2 ? 2.0 : 4.0});
  points[500'000].loss = 1e4;
  const std::string svg = loss_plot_svg(points, "long");
  EXPECT_LT(svg.size(), 64'000);
  EXPECT_THAT(svg, HasSubstr(">800k<"));
  const std::vector<Pixel> raw = pixels_of(svg, 0);
  EXPECT_NEAR(std::min(raw[100].y, raw[101].y), place_of(svg, "4.0", 'y'), 5);
  EXPECT_NEAR(std::max(raw[100].y, raw[101].y), place_of(svg, "2.0", 'y'), 5);
  EXPECT_NEAR(pixels_of(svg, 1).back().y, place_of(svg, "3.0", 'y'), 5);
}

TEST(LossPlot, OddRunsGiveOnlyFiniteCoordinates) {
  const std::vector<std::pair<std::vector<LossPoint>, std::string>> cases{
      {{}, "no steps"},
      {{{7, 2.5}}, "2.5 at step 7"},
      {{{0, 0}, {1, 0}}, "0 at step 1"},
      {{{0, NAN}}, "no finite loss"},
      {{{0, 3}, {1, INFINITY}, {2, 3}, {3, NAN}}, "2 not finite"},
      {{{0, -1e308}, {INT64_MAX, 1e308}}, "at step 9223372036854775807"},
  };
  for (const auto& [points, caption] : cases) {
    const std::string svg = loss_plot_svg(points, "odd");
    EXPECT_THAT(svg, HasSubstr(caption));
    EXPECT_THAT(svg, Not(testing::ContainsRegex("nan|inf")));
    EXPECT_THAT(svg, testing::EndsWith("</svg>\n"));
  }
}

TEST(LossPlot, TheTitleStaysText) {
  EXPECT_THAT(loss_plot_svg({}, "<b>R&D</b>\x01\xff"),
              HasSubstr(">&lt;b&gt;R&amp;D&lt;/b&gt;\\x01\xEF\xBF\xBD<"));
}

}  // namespace
}  // namespace hearth::train

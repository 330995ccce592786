#include "amica/results/report.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "amica/results/heat_image.h"
#include "amica/results/line_chart.h"
#include "amica/results/scalp.h"
#include "amica/results/spectra.h"
#include "base/strings.h"

namespace hearth::amica {
namespace {

constexpr double highest_frequency_shown = 80;  // in Hz, past both mains frequencies

constexpr std::string_view report_style =
    "body{font:15px/1.45 "
    "system-ui,sans-serif;color:#222;background:#fff;max-width:1120px;margin:2em auto;padding:0 "
    "1em}"
    "figure{display:inline-block;vertical-align:top;width:344px;margin:0 8px 12px "
    "0;padding:6px;border:1px solid #ddd;border-radius:6px}"
    "figcaption{font-size:13px;overflow-wrap:anywhere}pre{columns:14em}";

std::string as_html_text(std::string_view text) {
  std::string html;
  for (const char c : text) {
    if (c == '<')
      html += "&lt;";
    else if (c == '>')
      html += "&gt;";
    else if (c == '&')
      html += "&amp;";
    else
      html += c;
  }
  return html;
}

/// What is drawn over every map, in a disc of radius 50: the corners' cover, the head and the
/// electrodes.
std::string head_drawing(const Scalp& scalp) {
  const double r = 50 * scalp.equator_radius();
  std::string dots;
  for (const auto [right, down] : scalp.electrodes())
    dots += fmt::format("M{:.0f} {:.0f}h.1", 50 * right, 50 * down);
  return fmt::format(
      R"(<g fill="none" stroke="#222"><path d="M-52-52H52V52H-52zM0-50A50 50 0 0 0 0 50A50 50 0 0 0 0-50" fill="#fff" stroke="none"/>)"
      R"(<circle r="{0:.1f}"/><path d="M-5 {1:.1f}l5-7l5 7M{1:.1f} -6a4 6 0 0 0 0 12M{0:.1f} -6a4 6 0 0 1 0 12"/>)"
      R"(<path d="{2}" stroke-width="1.4" stroke-linecap="round"/></g>)",
      r, -r, dots);
}

std::string spectrum_chart(const Spectra& spectra, int component, bool is_rate_known) {
  const auto power = spectra.power.column(component);
  const double floor = std::max(1e-10 * std::ranges::max(power), 1e-300);
  std::vector<double> decibels;
  for (size_t k = 1; k + 1 < power.size() && k * spectra.spacing <= highest_frequency_shown; ++k)
    decibels.push_back(10 * std::log10(std::max(floor, power[k])));
  return LineChart{
      220, 120, 32, spectra.spacing, spectra.spacing, is_rate_known ? "Hz" : "cycles a sample"}
      .draw(decibels);
}

std::string component_figures(const Components& model, const Recording& recording,
                              const Progress& progress) {
  const Spectra spectra = source_spectra(recording, model.weights * model.sphere, progress);
  const Scalp scalp(recording.channels);
  const std::string head = head_drawing(scalp);
  const Matrix pictures = scalp.has_enough_positions() ? scalp.interpolate(model.maps) : Matrix();
  const double total = std::accumulate(model.variances.begin(), model.variances.end(), 0.0);
  std::string html;
  for (int i = 0; i < model.maps.columns; ++i) {
    const auto map = model.maps.column(i);
    const auto peak =
        std::ranges::max_element(map, {}, [](double value) { return std::abs(value); }) -
        map.begin();
    html += fmt::format(
        "<figure><figcaption><b>{}</b> &middot; {:.1f}% of the variance &middot; largest at "
        "{}</figcaption>",
        i + 1, 100 * model.variances[i] / total,
        as_html_text(printable(recording.channels[peak].name)));
    if (scalp.has_enough_positions()) {
      html += fmt::format(
          R"(<svg width="120" height="120" viewBox="-58 -58 116 116"><image x="-50" y="-50" width="100" height="100" href="{}"/>{}</svg>)",
          heat_image(pictures.column(i), Scalp::pixels), head);
    }
    html += spectrum_chart(spectra, i, recording.sampling_rate > 0) + "</figure>\n";
  }
  return html;
}

}  // namespace

std::string Report::html(const Recording& recording, const Progress& progress) const {
  std::string page = fmt::format(
      "<!DOCTYPE html>\n<html lang=\"en\"><head><meta charset=\"utf-8\"><meta name=\"viewport\" "
      "content=\"width=device-width\">"
      "<title>AMICA of {0}</title><style>{1}</style></head><body>\n<h1>AMICA of {0}</h1>\n<p>{2}. "
      "The seed was {3}.</p>\n<ul>\n",
      as_html_text(title), report_style, as_html_text(summary.sentence()), summary.seed);
  for (const std::string& note : notes) page += fmt::format("<li>{}</li>\n", as_html_text(note));

  page +=
      "</ul>\n<h2>Log-likelihood</h2>\n<p>For a sample and a component: the whole fit, and its "
      "second half.</p>\n";
  const size_t half = log_likelihoods.size() / 2;
  page += LineChart{540, 240, 70, 1, 1, "iteration"}.draw(log_likelihoods);
  page += LineChart{540, 240, 70, half + 1.0, 1, "iteration"}.draw(log_likelihoods.subspan(half));

  page += fmt::format(
      "\n<h2>Components</h2>\n<p>They are numbered as in EEGLAB, and their spectra are in dB. "
      "{}</p>\n",
      Scalp(recording.channels).has_enough_positions()
          ? "Maps show the head from above, nose up. A map's sign is arbitrary."
          : "There are no scalp maps, as the recording has too few electrode positions.");
  for (size_t h = 0; h < models.size(); ++h) {
    if (models.size() > 1)
      page += fmt::format("<h3>Model {}, for {:.1f}% of the samples</h3>\n", h + 1,
                          100 * models[h].probability);
    page += component_figures(models[h], recording, progress);
  }
  return page +
         fmt::format("<h2>Settings</h2>\n<pre>{}</pre>\n</body></html>\n", as_html_text(settings));
}

}  // namespace hearth::amica

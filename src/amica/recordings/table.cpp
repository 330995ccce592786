#include <algorithm>
#include <cmath>

#include "amica/recordings/number_grid.h"
#include "amica/recordings/readers.h"
#include "base/strings.h"

namespace hearth::amica {
namespace {

/// One column of a grid, or one row.
struct GridSeries {
  const NumberGrid& grid;
  int64_t start, stride, length;

  GridSeries(const NumberGrid& whole, Order order, int64_t index)
      : grid(whole),
        start(order == Order::BySample ? index : index * whole.columns),
        stride(order == Order::BySample ? whole.columns : 1),
        length(order == Order::BySample ? whole.rows : whole.columns) {}
  int64_t cell(int64_t sample) const { return start + sample * stride; }
  double operator[](int64_t sample) const { return grid.values[cell(sample)]; }
};

/// Writers keep a number of decimals or of significant digits, and may drop zeros at the end. So a
/// value was rounded at the coarser of the most decimals and the most digits that any value shows.
double decimal_rounding_variance(const GridSeries& series) {
  std::vector<double> leading_digits;
  double finest = INFINITY, most_digits = 0;
  for (int64_t i = 0; i < series.length; i += series.length / 4096 + 1) {
    if (!std::isnormal(series[i])) continue;
    const double last = series.grid.last_digits[series.cell(i)];
    leading_digits.push_back(std::floor(std::log10(std::abs(series[i]))));
    finest = std::min(finest, last);
    most_digits = std::max(most_digits, leading_digits.back() - last);
  }
  double sum = 0;
  for (const double leading : leading_digits)
    sum += std::pow(100.0, std::max(finest, leading - most_digits)) / 12;
  return leading_digits.empty() ? 0 : sum / static_cast<double>(leading_digits.size());
}

StoredRecording store_grid(const std::shared_ptr<const NumberGrid>& grid, const fs::path& path,
                           Order order) {
  StoredRecording stored;
  stored.path = path;
  stored.format = "text";
  stored.type = ValueType::Float64;
  stored.memory = std::shared_ptr<const void>(grid, grid->values.data());
  const bool in_columns = order == Order::BySample;
  lay_out_matrix(stored, in_columns ? grid->columns : grid->rows,
                 in_columns ? grid->rows : grid->columns, order);
  for (int64_t index = 0; StoredChannel & one : stored.channels) {
    const GridSeries series(*grid, order, index++);
    one.rounding_variance = decimal_rounding_variance(series);
    for (int64_t i = 0; i < series.length && one.fault.empty(); ++i) {
      if (std::isfinite(series[i])) continue;
      one.fault = fmt::format("is {} at sample {} (line {})",
                              std::isnan(series[i]) ? "NaN, empty or not a number" : "infinite",
                              i + 1, grid->lines[series.cell(i) / grid->columns]);
    }
  }
  return stored;
}

/// A name in lower case up to its first mark, so that "Time (s)" and "time_ms" are both "time".
std::string first_word(std::string_view name) {
  return lowercase_ascii(name.substr(0, name.find_first_of(" _([/:.")));
}

bool is_among(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::ranges::find(words, word) != words.end();
}

/// Whether it climbs in even steps from end to end, as no signal does.
bool climbs_evenly(const GridSeries& series) {
  if (series.length < 8) return false;
  const double step =
      (series[series.length - 1] - series[0]) / static_cast<double>(series.length - 1);
  for (int64_t i = 1; i < series.length; ++i)
    if (!(std::abs(series[i] - series[i - 1] - step) < 0.75 * step)) return false;
  return true;
}

/// Finds the rate, and the breaks: where time runs backwards, or leaps.
void take_clock(const GridSeries& times, std::string_view name, StoredRecording& stored) {
  std::vector<double> steps;
  for (int64_t i = 1; i < times.length; ++i)
    if (times[i] > times[i - 1]) steps.push_back(times[i] - times[i - 1]);
  if (steps.empty()) return;
  const auto median = steps.begin() + std::ssize(steps) / 2;
  std::ranges::nth_element(steps, median);
  double elapsed = 0, counted = 0;
  for (int64_t i = 1; i < times.length; ++i) {
    const double step = times[i] - times[i - 1];
    if (std::abs(step) > 10 * *median) {
      stored.breaks.push_back(i);
    } else if (std::isfinite(step)) {
      elapsed += step;
      ++counted;
    }
  }
  // No EEG is sampled ten times a second or less, so steps that long are in milliseconds.
  const bool milliseconds =
      elapsed >= 0.1 * counted || lowercase_ascii(name).find("ms") != std::string::npos;
  double rate = counted / elapsed * (milliseconds ? 1000 : 1);
  if (std::abs(rate - std::round(rate)) < 1e-3 * rate) rate = std::round(rate);
  stored.records_per_second = rate / static_cast<double>(stored.channels[0].per_record);
  stored.rate_is_inferred = true;
  stored.notes.push_back(fmt::format("took {} as the time in {}",
                                     name.empty() ? "an unnamed series" : printable(name),
                                     milliseconds ? "milliseconds" : "seconds"));
}

}  // namespace

StoredRecording read_table_in_order(const fs::path& path, Order order) {
  return store_grid(std::make_shared<const NumberGrid>(read_number_grid(path)), path, order);
}

StoredRecording read_table(const fs::path& path) {
  const auto grid = std::make_shared<const NumberGrid>(read_number_grid(path));
  const bool columns_are_named =
      std::ranges::any_of(grid->column_names.back(), [](char c) { return c >= 'A'; });
  const bool in_rows = grid->columns > grid->rows && (!columns_are_named || grid->columns > 1024);
  const Order order = in_rows ? Order::ByChannel : Order::BySample;
  StoredRecording stored = store_grid(grid, path, order);
  if (in_rows) {
    stored.notes.emplace_back("took the rows as channels, being the shorter side");
  } else if (!grid->text_columns.empty()) {
    stored.notes.push_back("left out the columns that hold no samples: " +
                           printable(join(grid->text_columns, ", "), 400));
  }

  const std::vector<std::string>& names = in_rows ? grid->row_names : grid->column_names;
  std::vector<StoredChannel> signals;
  for (size_t i = 0; i < stored.channels.size(); ++i) {
    const GridSeries series(*grid, order, static_cast<int64_t>(i));
    const std::string name = i < names.size() ? names[i] : "", word = first_word(name);
    const bool is_time =
        is_among(word, {"t", "time", "times", "timestamp", "timestamps", "seconds", "sec", "ms"}) &&
        name.find_first_of("0123456789") == std::string::npos;
    const bool is_index =
        is_among(word, {"index", "sample", "samples", "epoch", "trial", "unnamed"});
    const bool climbs = i < 2 && climbs_evenly(series);
    if (is_time || (climbs && !is_index && series[1] - series[0] != 1)) {
      if (!stored.rate_is_inferred) take_clock(series, name, stored);
    } else if (is_index || climbs) {
      stored.notes.push_back(fmt::format("left out {}, which only counts",
                                         name.empty() ? "an unnamed series" : printable(name)));
    } else {
      signals.push_back(stored.channels[i]);
      signals.back().channel.name = name.empty() ? std::to_string(signals.size()) : name;
    }
  }
  stored.channels = std::move(signals);
  return stored;
}

}  // namespace hearth::amica

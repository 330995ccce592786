#include "train/tape/parameters.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "base/error.h"
#include "compute/random.h"
#include "train/backend/operations.h"

namespace hearth::train {
namespace {

float starting_weight(Start start, uint64_t stream, int64_t index) {
  const uint64_t bits = mix_bits(stream + index);
  const auto uniform = [&](int shift) {
    return (static_cast<float>(bits >> shift & 0x7FFFFF) + 0.5F) * 0x1p-23F;
  };
  const auto scale = static_cast<float>(start.scale);
  if (start.kind == Start::Kind::Constant) return scale;
  if (start.kind == Start::Kind::Uniform) return scale * (2 * uniform(0) - 1);
  return scale * std::sqrt(-2 * std::log(uniform(0))) *
         std::cos(2 * std::numbers::pi_v<float> * uniform(32));
}

}  // namespace

Parameter stacked(std::initializer_list<Parameter> parts) {
  Parameter whole{parts.begin()->offset, 0, parts.begin()->columns};
  for (const Parameter& part : parts) {
    if (part.offset != whole.offset + whole.size() || part.columns != whole.columns)
      fail(
          "the model stacks matrices that differ in width, or were not declared one after another");
    whole.rows += part.rows;
  }
  return whole;
}

Parameter Parameters::add(const std::string& name, int rows, int columns, Start start,
                          const Rule& rule) {
  const Entry entry{name + ".weight", {all().size(), rows, columns}, start, rule};
  if (std::ranges::count(entries_, entry.name, &Entry::name) > 0)
    fail("the model declares {} twice", name);
  if (rows < 1 || columns < 1 || (rule.kind == Rule::Kind::Muon && columns % width_unit != 0)) {
    fail(
        "the model's {} is {} by {}; it must not be empty, and Muon needs a multiple of {} columns",
        name, rows, columns, width_unit);
  }
  if (all().size() + entry.place.size() > INT32_MAX - Parameter::unit)
    fail("the model has over 2 billion weights, which is more than Hearth trains; make it smaller");
  units_ += entry.place.units();
  return entries_.emplace_back(entry).place;
}

int64_t Parameters::count() const {
  int64_t sum = 0;
  for (const Entry& entry : entries_) sum += entry.place.size();
  return sum;
}

std::vector<float> Parameters::draw(uint64_t seed, ThreadPool& threads) const {
  constexpr int64_t task_size = 1 << 14;
  std::vector<float> weights(all().size());
  for (const Entry& entry : entries_) {
    uint64_t stream = mix_bits(seed);
    for (const char letter : entry.name) stream = mix_bits(stream + letter);
    threads.for_each(static_cast<int>(divide_up(entry.place.size(), task_size)), [&](int task) {
      for (int64_t i = task * task_size; i < std::min((task + 1) * task_size, entry.place.size());
           ++i)
        weights[entry.place.offset + i] = starting_weight(entry.start, stream, i);
    });
  }
  return weights;
}

}  // namespace hearth::train

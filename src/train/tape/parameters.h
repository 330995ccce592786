#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/arithmetic.h"
#include "base/thread_pool.h"

namespace hearth::train {

/// A matrix's place in the one array that holds all of a model's weights.
struct Parameter {
  /// Each starts at a multiple of this. The gaps hold zeros.
  static constexpr int unit = 256;

  int64_t offset = 0;
  int rows = 0;
  int columns = 0;

  explicit operator bool() const { return rows > 0; }
  int64_t size() const { return int64_t{rows} * columns; }
  int units() const { return static_cast<int>(divide_up(size(), unit)); }
  /// One item of a vector.
  Parameter operator[](int i) const { return {offset + i, 1, 1}; }
};

/// Parameters that were declared one after another, as one matrix.
Parameter stacked(std::initializer_list<Parameter> parts);

struct Start {
  enum class Kind { Constant, Uniform, Normal };

  static Start constant(double value) { return {Kind::Constant, value}; }
  static Start uniform(double limit) { return {Kind::Uniform, limit}; }
  static Start normal(double deviation) { return {Kind::Normal, deviation}; }

  Kind kind;
  double scale;
};

struct Rule {
  enum class Kind { AdamW, Muon };

  Kind kind = Kind::AdamW;
  double rate = 0;
  double decay = 0;
  double beta1 = 0;  // Muon's momentum comes from the schedule instead
  double beta2 = 0;
  double epsilon = 0;
};

/// What a model declares. It holds no weights.
class Parameters {
 public:
  struct Entry {
    std::string name;  // as in GGUF
    Parameter place;
    Start start;
    Rule rule;
  };

  /// `name` is given without its ".weight".
  Parameter add(const std::string& name, int rows, int columns, Start start, const Rule& rule);

  std::span<const Entry> entries() const { return entries_; }
  /// The whole array, gaps included, in rows of one unit.
  Parameter all() const { return {0, units_, Parameter::unit}; }
  int64_t count() const;

  /// That array at the start. A weight depends only on the seed, its matrix's name and its place
  /// there, so a new matrix leaves the others as they were.
  std::vector<float> draw(uint64_t seed, ThreadPool& threads) const;

 private:
  std::vector<Entry> entries_;
  int units_ = 0;
};

}  // namespace hearth::train

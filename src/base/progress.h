#pragma once

#include <cstdint>
#include <string_view>

#include "base/error.h"

namespace hearth {

/// How a long job reports to its caller and learns that it should stop. This one stays silent.
class Progress {
 public:
  enum class Unit { Bytes, Tokens };

  virtual ~Progress() = default;

  /// Starts a stage of `total` units, or of an unknown size if that is 0.
  virtual void begin(std::string_view /*label*/, uint64_t /*total*/, Unit /*unit*/) {}
  /// `done` counts from the start of the stage.
  virtual void update(uint64_t /*done*/) {}
  virtual void end() {}
  /// One line that the user should see, such as an automatic choice.
  virtual void note(std::string_view /*line*/) {}
  /// A line that takes the place of the last such line, for a job that describes itself.
  virtual void status(std::string_view /*line*/) {}
  virtual bool cancelled() const { return false; }

  void throw_if_cancelled() const {
    if (cancelled()) throw Cancelled();
  }
};

}  // namespace hearth

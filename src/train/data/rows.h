#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>

#include "train/data/corpus.h"

namespace hearth::train {

/// The documents of one split, end to end.
struct SplitTokens {
  std::span<const uint16_t> tokens;
  std::span<const int64_t> starts;  // of each document, and then the end of the last
  std::span<const int64_t> groups;  // the documents that start a row group of Parquet
  std::optional<uint16_t> bos;
  /// Best fit takes these documents whole and in order, as autoresearch does. Other data is
  /// seldom plentiful or shuffled, so there it cuts long documents up, and mixes them.
  bool as_written = false;
};

/// The split must have more tokens than the context. What it points to must outlive the result.
std::unique_ptr<RowSource> make_rows(const SplitTokens& data, Split split,
                                     const RowSettings& settings);

}  // namespace hearth::train

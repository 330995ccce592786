#include "train/data/rows.h"

#include <algorithm>
#include <bit>

#include "train/data/hash.h"

namespace hearth::train {
namespace {

// The first number of a state, which ties it to its source.
int64_t signature_of(const SplitTokens& data, Split split, const RowSettings& settings) {
  const auto hash = hash_bytes(fmt::format(
      "{} {} {} {} {} {}", data.tokens.size(), data.starts.size(), static_cast<int>(split),
      static_cast<int>(settings.packing), settings.context, settings.seed));
  return static_cast<int64_t>(hash >> 12);  // so that a double holds it too
}

void require_state(bool fits) {
  if (fits) return;
  fail(
      "the saved place in the data does not fit this data, packing, context and seed; resume with "
      "those of the first run");
}

// Where a keyed permutation of 0 to count - 1 takes `place`. Each step is one-to-one.
uint64_t shuffled(uint64_t place, uint64_t count, uint64_t key) {
  const int bits = std::bit_width(count);
  do {
    for (int round = 0; round < 3; ++round) {
      const uint64_t random = random_at(key, round);
      place = (place * (random | 1) + (random >> 32)) & ((uint64_t{1} << bits) - 1);
      place ^= place >> (bits + 1) / 2;
    }
  } while (place >= count);
  return place;
}

class WindowRows final : public RowSource {
 public:
  WindowRows(const SplitTokens& data, Split split, const RowSettings& settings)
      : tokens_(data.tokens),
        random_(split == Split::Training),
        context_(settings.context),
        key_(random_at(settings.seed, 0)),
        signature_(signature_of(data, split, settings)) {}

  void next(std::span<int32_t> row) override {
    size_t at = random_ ? random_at(key_, rows_) % (tokens_.size() - context_)
                        : rows_ * context_ % tokens_.size();
    ++rows_;
    for (int32_t& token : row) {
      token = tokens_[at];
      if (++at == tokens_.size()) at = 0;
    }
  }

  int epoch() const override {
    return static_cast<int>(1 + std::max<int64_t>(rows_ * context_ - 1, 0) / tokens_.size());
  }
  std::vector<int64_t> state() const override { return {signature_, rows_}; }
  void restore(std::span<const int64_t> state) override {
    require_state(state.size() == 2 && state[0] == signature_ && state[1] >= 0 &&
                  state[1] < (int64_t{1} << 60) / context_);
    rows_ = state[1];
  }

 private:
  std::span<const uint16_t> tokens_;
  bool random_;
  int64_t context_;
  uint64_t key_;
  int64_t signature_;
  int64_t rows_ = 0;
};

class BestFitRows final : public RowSource {
 public:
  BestFitRows(const SplitTokens& data, Split split, const RowSettings& settings)
      : data_(data),
        key_(split == Split::Training ? random_at(settings.seed, 0) : 0),
        signature_(signature_of(data, split, settings)) {
    if (!data.as_written) cut_up_long_documents(settings.context + 1);
  }

  void next(std::span<int32_t> row) override {
    while (!row.empty()) {
      refill();
      auto chosen = std::ranges::upper_bound(buffer_, std::ssize(row), {}, &Waiting::length);
      if (chosen != buffer_.begin())
        chosen = std::ranges::lower_bound(buffer_, chosen[-1].length, {}, &Waiting::length);
      const int64_t start = data_.starts[chosen->document];
      const int64_t count = std::min<int64_t>(chosen->length, std::ssize(row));
      const int lead = lacks_bos(start);
      if (lead != 0) row[0] = *data_.bos;
      std::copy_n(&data_.tokens[start], count - lead, row.begin() + lead);
      row = row.subspan(count);
      buffer_.erase(chosen);
    }
  }

  int epoch() const override { return static_cast<int>(epoch_); }

  std::vector<int64_t> state() const override {
    std::vector<int64_t> state{signature_, epoch_, taken_};
    for (const Waiting& waiting : buffer_) state.push_back(waiting.document);
    return state;
  }

  void restore(std::span<const int64_t> state) override {
    require_state(state.size() >= 3 && state.size() < 3 + buffer_size + batch_size &&
                  state[0] == signature_ && state[1] >= 1 && state[1] < INT32_MAX &&
                  state[2] >= 0 && state[2] <= documents());
    for (const int64_t document : state.subspan(3))
      require_state(document >= 0 && document < documents());
    epoch_ = state[1];
    taken_ = state[2];
    buffer_.clear();
    for (const int64_t document : state.subspan(3)) add_to_buffer(document);
  }

 private:
  static constexpr int64_t buffer_size = 1000, batch_size = 128;

  struct Waiting {
    int64_t length, document;
  };

  int64_t documents() const { return std::ssize(data_.starts) - 1; }
  bool lacks_bos(int64_t start) const { return data_.bos && data_.tokens[start] != *data_.bos; }

  // Each part is a document of its own, and all but the last fill a row.
  void cut_up_long_documents(int64_t row_size) {
    for (int64_t document = 0; document < documents(); ++document) {
      const int64_t end = data_.starts[document + 1];
      int64_t at = data_.starts[document];
      for (int64_t room = row_size - (document == 0 && lacks_bos(0)); at < end;) {
        cuts_.push_back(at);
        at += room;
        room = row_size - data_.bos.has_value();
      }
    }
    cuts_.push_back(data_.starts.back());
    data_.starts = cuts_;
    data_.groups = {};
  }

  void add_to_buffer(int64_t document) {
    const int64_t start = data_.starts[document];
    const int64_t length = data_.starts[document + 1] - start + lacks_bos(start);
    buffer_.insert(std::ranges::upper_bound(buffer_, length, {}, &Waiting::length),
                   {length, document});
  }

  void refill() {
    while (std::ssize(buffer_) < buffer_size) {
      if (taken_ == documents()) {
        // To run on into the next epoch would fill the buffer with copies of what fits worst.
        const bool runs_on = data_.as_written && documents() >= 2 * buffer_size;
        if (!runs_on && !buffer_.empty()) return;
        taken_ = 0;
        ++epoch_;
      }
      const auto group = std::ranges::upper_bound(data_.groups, taken_);
      const int64_t end =
          std::min(taken_ + batch_size, group == data_.groups.end() ? documents() : *group);
      for (; taken_ < end; ++taken_)
        add_to_buffer(data_.as_written ? taken_
                                       : shuffled(taken_, documents(), random_at(key_, epoch_)));
    }
  }

  SplitTokens data_;
  std::vector<int64_t> cuts_;
  uint64_t key_;
  int64_t signature_;
  int64_t epoch_ = 1;
  int64_t taken_ = 0;            // documents of this epoch
  std::vector<Waiting> buffer_;  // by length, and then in the order that they came
};

}  // namespace

std::unique_ptr<RowSource> make_rows(const SplitTokens& data, Split split,
                                     const RowSettings& settings) {
  if (settings.packing == Packing::Windows)
    return std::make_unique<WindowRows>(data, split, settings);
  return std::make_unique<BestFitRows>(data, split, settings);
}

}  // namespace hearth::train

#include "train/data/rows.h"

#include <numeric>
#include <set>

#include "train/data/corpus_fixture.h"

namespace hearth::train {
namespace {

constexpr uint16_t test_bos = 0;

/// Each document is a BOS and then its own number, over and over.
struct NumberedDocuments {
  NumberedDocuments(int count, int longest, unsigned seed) {
    std::mt19937 random(seed);
    for (int document = 0; document < count; ++document) {
      if (document == 0 || random() % 300 == 0) groups.push_back(document);
      starts.push_back(std::ssize(tokens));
      tokens.push_back(test_bos);
      tokens.resize(tokens.size() + 1 + random() % longest, document + 1);
    }
    starts.push_back(std::ssize(tokens));
  }
  SplitTokens split(bool as_written) const {
    return {tokens, starts, groups, test_bos, as_written};
  }

  std::vector<uint16_t> tokens;
  std::vector<int64_t> starts, groups;
};

/// autoresearch's loop, as plainly as it can be written.
struct NaivePacker {
  const NumberedDocuments& data;
  std::vector<std::span<const uint16_t>> buffer;
  int64_t next = 0;
  int epoch = 1;

  void add_batch() {
    const int64_t count = std::ssize(data.starts) - 1;
    if (next == count) next = 0, ++epoch;
    int added = 0;
    do {
      buffer.emplace_back(&data.tokens[data.starts[next]],
                          data.starts[next + 1] - data.starts[next]);
    } while (++next < count && ++added < 128 && std::ranges::count(data.groups, next) == 0);
  }

  std::vector<int32_t> row(size_t size) {
    std::vector<int32_t> tokens;
    while (const size_t room = size - tokens.size()) {
      while (buffer.size() < 1000) add_batch();
      size_t best = 0, best_size = 0, shortest = 0;
      const auto* held = buffer.data();
      for (size_t i = 0, count = buffer.size(); i < count; ++i) {
        const size_t length = held[i].size();
        if (length <= room && length > best_size) best = i, best_size = length;
        if (length < held[shortest].size()) shortest = i;
      }
      if (best_size == 0) best = shortest, best_size = room;
      tokens.insert(tokens.end(), held[best].begin(), held[best].begin() + best_size);
      buffer.erase(buffer.begin() + best);
    }
    return tokens;
  }
};

TEST(BestFit, PacksAsAutoresearchDoes) {
  for (unsigned seed = 0; seed < 4; ++seed) {
    const NumberedDocuments data(2000 + seed * 77, 12 << seed, seed);
    const int context = 40 + seed;
    NaivePacker naive{data};
    const auto rows =
        make_rows(data.split(true), Split::Training, {Packing::BestFit, context, seed});
    while (naive.epoch < 3) {
      ASSERT_EQ(next_row(*rows, context), naive.row(context + 1)) << seed;
      ASSERT_EQ(rows->epoch(), naive.epoch);
    }
  }
}

TEST(BestFit, TakesEachOfFewDocumentsOnceAnEpoch) {
  const NumberedDocuments data(50, 30, 1);
  for (const bool as_written : {false, true}) {
    const auto rows = make_rows(data.split(as_written), Split::Validation, {Packing::BestFit, 64});
    std::set<int32_t> seen;
    size_t cropped_to_bos = 0;
    while (rows->epoch() == 1) {
      const std::vector<int32_t> row = next_row(*rows, 64);
      cropped_to_bos += row.back() == test_bos;
      for (size_t i = 1; i < row.size(); ++i)
        EXPECT_TRUE(row[i - 1] != test_bos || seen.insert(row[i]).second || rows->epoch() == 2);
    }
    EXPECT_EQ(seen.size() + cropped_to_bos, 50);
  }
}

TEST(BestFit, CutsUpALongDocumentAndMixesItsPartsByTheSeed) {
  std::vector<uint16_t> tokens(1001);
  std::iota(tokens.begin(), tokens.end(), test_bos);
  const std::vector<int64_t> starts{0, 1001};
  const auto order = [&](Split split, uint64_t seed) {
    const auto rows =
        make_rows({tokens, starts, {}, test_bos}, split, {Packing::BestFit, 10, seed});
    std::vector<int32_t> all;
    for (int i = 0; i < 100; ++i) {
      const std::vector<int32_t> row = next_row(*rows, 10);
      EXPECT_EQ(row[0], test_bos);
      all.insert(all.end(), row.begin() + 1, row.end());
    }
    return all;
  };
  std::vector<int32_t> all = order(Split::Training, 1);
  EXPECT_NE(all, order(Split::Training, 2));
  EXPECT_EQ(order(Split::Validation, 1), order(Split::Validation, 2));
  std::ranges::sort(all);
  EXPECT_EQ(all, std::vector<int32_t>(tokens.begin() + 1, tokens.end()));
}

TEST(Windows, StartAnywhereForTrainingAndFollowEachOtherForValidation) {
  const std::vector<uint16_t> tokens{0, 1, 2, 3, 4, 5, 6};
  const auto validation = make_rows({tokens}, Split::Validation, {Packing::Windows, 3});
  EXPECT_THAT(next_row(*validation, 3), ::testing::ElementsAre(0, 1, 2, 3));
  EXPECT_THAT(next_row(*validation, 3), ::testing::ElementsAre(3, 4, 5, 6));
  EXPECT_EQ(validation->epoch(), 1);
  EXPECT_THAT(next_row(*validation, 3), ::testing::ElementsAre(6, 0, 1, 2));
  EXPECT_EQ(validation->epoch(), 2);

  const auto starts = [&](uint64_t seed) {
    const auto rows = make_rows({tokens}, Split::Training, {Packing::Windows, 3, seed});
    std::vector<int32_t> firsts;
    for (int i = 0; i < 400; ++i) {
      const std::vector<int32_t> row = next_row(*rows, 3);
      EXPECT_EQ(row[3], row[0] + 3);
      firsts.push_back(row[0]);
    }
    return firsts;
  };
  for (int start = 0; start < 4; ++start)
    EXPECT_NEAR(std::ranges::count(starts(1), start), 100, 30);
  EXPECT_NE(starts(1), starts(2));
}

TEST(Rows, GoOnFromASavedStateAndRefuseAnyOther) {
  const NumberedDocuments data(2100, 50, 3);
  for (const auto& [packing, as_written] :
       {std::pair{Packing::BestFit, true}, {Packing::BestFit, false}, {Packing::Windows, false}}) {
    const auto make = [&](int context) {
      return make_rows(data.split(as_written), Split::Training, {packing, context, 5});
    };
    const auto unbroken = make(32), resumed = make(32);
    for (int i = 0; i < 700; ++i) next_row(*unbroken, 32);
    const std::vector<int64_t> state = unbroken->state();
    resumed->restore(state);

    EXPECT_ERROR(resumed->restore({}), "does not fit this data");
    EXPECT_ERROR(resumed->restore(make(31)->state()), "does not fit this data");
    for (const size_t at : {size_t{1}, state.size() / 2, state.size() - 1}) {
      for (const int64_t value : {int64_t{-1}, INT64_MAX}) {
        std::vector<int64_t> bad = state;
        bad[at] = value;
        EXPECT_ERROR(resumed->restore(bad), "does not fit this data");
      }
    }
    for (int i = 0; i < 1500; ++i) ASSERT_EQ(next_row(*resumed, 32), next_row(*unbroken, 32));
    EXPECT_EQ(resumed->epoch(), unbroken->epoch());
    EXPECT_GT(resumed->epoch(), 1);
  }
}

}  // namespace
}  // namespace hearth::train

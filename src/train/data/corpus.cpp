#include "train/data/corpus.h"

#include "hub/folder.h"
#include "hub/settings.h"
#include "text/tokenizer.h"
#include "text/unicode.h"
#include "train/data/byte_reader.h"
#include "train/data/hash.h"
#include "train/data/tokenize.h"
#include "train/data/tokenizer_file.h"

namespace hearth::train {
namespace {

bool holds_tokens(std::span<const DataFile> files) {
  return files[0].format == DataFormat::Tokens;
}

// Nothing if one is to be trained, or if the data is tokens that come without one.
std::optional<Vocabulary> given_tokenizer(const DataFiles& files, const DataSettings& settings) {
  if (!settings.tokenizer.empty())
    return read_training_tokenizer(hub::expand_home(settings.tokenizer));
  const bool tokens = holds_tokens(files.training);
  if (const fs::path beside = files.training[0].path.parent_path() / "tokenizer.bin";
      tokens && hub::is_file(beside))
    return read_training_tokenizer(beside);

  if (!files.validation.empty() && holds_tokens(files.validation) != tokens) {
    fail(
        "of {} and {}, one is text and one is tokens; set data.tokenizer to the one that made "
        "those",
        settings.source, settings.validation);
  }
  const int least = tokens ? 2 : BpeTrainer::min_vocabulary;
  if (settings.vocabulary < least || settings.vocabulary > max_training_vocabulary) {
    fail("data.vocabulary is {}; choose from {} to {}", settings.vocabulary, least,
         max_training_vocabulary);
  }
  return std::nullopt;
}

Metadata tokenizer_keys(const Vocabulary& vocabulary) {
  Metadata keys(vocabulary.origin);
  write_vocabulary(vocabulary, std::ssize(vocabulary.tokens), keys);
  return keys;
}

uint64_t hash_of_keys(const Metadata& keys) {
  uint64_t hash = 0;
  for (const auto& [name, value] : keys.entries()) {
    hash = hash_bytes(name, hash);
    const auto add = [&]<class T>(const std::vector<T>& items) {
      if constexpr (std::is_same_v<T, std::string>) {
        for (const std::string& item : items) hash = hash_bytes(item, hash + 1);
      } else {
        hash = hash_bytes(as_chars(std::span(items)), hash);
      }
    };
    std::visit(add, value.items);
  }
  return hash;
}

TokenCacheKey token_cache_key(const DataFiles& files, const DataSettings& settings,
                              const std::optional<Vocabulary>& tokenizer) {
  // A folder stands for its files, so that its entry is replaced when one is added.
  const auto name_of = [&](const std::string& source) {
    std::error_code absent;
    const fs::path path = fs::canonical(hub::expand_home(source), absent);
    return absent ? fmt::format("{} {}", source, source.empty() ? 0 : settings.shards)
                  : path.string();
  };
  TokenCacheKey key{hash_bytes(fmt::format(
      "{}\n{}\n{}\n{}", name_of(settings.source), name_of(settings.validation), settings.field,
      tokenizer ? hash_of_keys(tokenizer_keys(*tokenizer)) : settings.vocabulary))};
  for (const auto* split : {&files.training, &files.validation}) {
    key.contents = random_at(key.contents, split->size());
    for (const DataFile& file : *split) {
      std::error_code error;
      const auto time = fs::last_write_time(file.path, error).time_since_epoch().count();
      if (error) fail_on_file("read", file.path, error.value());
      key.contents = hash_bytes(
          fmt::format("{} {} {}\n", file.path.filename().native(), file.size, time), key.contents);
    }
  }
  return key;
}

std::string short_count(int64_t count) {
  if (count < 1'000'000) return std::to_string(count);
  return fmt::format("{:.1f}M", static_cast<double>(count) / 1e6);
}

class CachedCorpus final : public Corpus {
 public:
  CachedCorpus(const DataSettings& settings, Progress& progress)
      : settings_(settings), vocabulary_(settings.vocabulary) {
    const DataFiles files = find_data_files(settings, progress);
    std::optional<Vocabulary> tokenizer = given_tokenizer(files, settings);
    cache_ = CachedTokens::open(token_cache_key(files, settings, tokenizer), progress,
                                [&](TokenCacheWriter& writer) {
                                  tokenize_data(files, settings, tokenizer, writer, progress);
                                });
    if (!tokenizer && !holds_tokens(files.training))
      tokenizer = vocabulary_from_merges(cache_->merges());
    as_written_ = files.training[0].format == DataFormat::Parquet;
    held_out_ = files.validation.empty();
    if (tokenizer) adopt(Tokenizer(*std::move(tokenizer)));
  }

  int vocabulary() const override { return vocabulary_; }
  std::string fingerprint() const override {
    return fmt::format("{:016x}", cache_->fingerprint() ^ (keys_ ? hash_of_keys(*keys_) : 0));
  }
  std::string description() const override {
    return fmt::format("{}: {} training tokens, {} {}, vocabulary {} ({})", settings_.source,
                       short_count(tokens(Split::Training)), short_count(tokens(Split::Validation)),
                       held_out_ ? "held out" : "for validation", vocabulary_,
                       keys_ ? keys_->origin() : "no tokenizer");
  }
  int64_t tokens(Split split) const override { return std::ssize(cache_->split(split).tokens); }

  const Metadata* tokenizer() const override { return keys_ ? &*keys_ : nullptr; }
  std::span<const int32_t> token_bytes() const override { return bytes_; }
  std::span<const int32_t> lossy_token_bytes() const override { return lossy_bytes_; }

  std::unique_ptr<RowSource> rows(Split split, const RowSettings& settings) const override {
    if (settings.context < 1) fail("context is {}; it must be at least 1", settings.context);
    if (tokens(split) <= settings.context) {
      const bool own_file = split == Split::Validation && !settings_.validation.empty();
      fail(
          "{} is too short: it gives {} tokens for {}, and a row takes {}; give more data, or use "
          "a shorter context",
          own_file ? settings_.validation : settings_.source, tokens(split),
          split == Split::Training ? "training" : "validation", int64_t{settings.context} + 1);
    }
    SplitTokens data = cache_->split(split);
    data.bos = bos_;
    data.as_written = as_written_;
    return make_rows(data, split, settings);
  }

 private:
  void adopt(const Tokenizer& tokenizer) {
    keys_ = tokenizer_keys(tokenizer.vocabulary());
    bos_ = tokenizer.vocabulary().bos;
    vocabulary_ = static_cast<int>(tokenizer.vocabulary().size());
    for (Token token = 0; token < vocabulary_; ++token) {
      const std::string piece = token == bos_ ? "" : tokenizer.visible_piece(token);
      bytes_.push_back(static_cast<int32_t>(piece.size()));
      lossy_bytes_.push_back(static_cast<int32_t>(repair_utf8(piece).size()));
    }
  }

  DataSettings settings_;
  int vocabulary_;
  std::unique_ptr<CachedTokens> cache_;
  bool as_written_ = false, held_out_ = false;
  std::optional<Metadata> keys_;
  std::optional<uint16_t> bos_;
  std::vector<int32_t> bytes_, lossy_bytes_;
};

}  // namespace

std::unique_ptr<Corpus> open_corpus(const DataSettings& settings, Progress& progress) {
  return std::make_unique<CachedCorpus>(settings, progress);
}

}  // namespace hearth::train

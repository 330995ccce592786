#include "train/data/tokenize.h"

#include <algorithm>
#include <atomic>
#include <future>
#include <utility>

#include "base/arithmetic.h"
#include "text/unicode.h"
#include "train/data/document_encoder.h"
#include "train/data/documents.h"

namespace hearth::train {
namespace {

// How many of `total` tokens validate: a twentieth, but enough for a few rows if an eighth is, and
// no more than the longest evaluation reads.
uint64_t tokens_to_hold_out(uint64_t total) {
  return std::min(total / 8, std::clamp<uint64_t>(total / 20, 10'000, 25'000'000));
}

/// Picks documents for validation, evenly from a stream whose length is not known.
class HoldOut {
 public:
  bool takes(const Document& document) {
    constexpr int bytes_per_token = 4;
    const bool taken = held_ < tokens_to_hold_out(seen_ / bytes_per_token) * bytes_per_token;
    seen_ += document.text.size();
    if (taken) held_ += document.text.size();
    return taken;
  }

 private:
  uint64_t seen_ = 0, held_ = 0;
};

struct DocumentJob {
  Document document;
  bool held_out = false;
  std::vector<uint16_t> tokens;
};

/// Has a pool work on one batch of documents while the caller reads the next.
class DocumentPipeline {
 public:
  using Work = std::function<void(DocumentJob&, int thread)>;
  /// Called by the thread that adds the jobs, in their order.
  using Collect = std::function<void(const DocumentJob&)>;

  DocumentPipeline(ThreadPool& pool, Work work, Collect collect)
      : pool_(pool), work_(std::move(work)), collect_(std::move(collect)) {}

  void add(DocumentJob job) {
    bytes_ += job.document.text.size() + sizeof job;
    waiting_.push_back(std::move(job));
    if (bytes_ >= std::min<size_t>(pool_.threads(), 32) << 20) advance();
  }

  void finish() {
    advance();
    advance();
    result_.get();
  }

 private:
  void advance() {
    if (result_.valid()) result_.get();
    const std::vector<DocumentJob> done = std::exchange(running_, std::exchange(waiting_, {}));
    bytes_ = 0;
    result_ = std::async(std::launch::async, [this] {
      std::atomic<size_t> next = 0;
      pool_.for_each(pool_.threads(), [&](int thread) {
        for (size_t i; (i = next++) < running_.size();) work_(running_[i], thread);
      });
    });
    for (const DocumentJob& job : done) collect_(job);
  }

  ThreadPool& pool_;
  Work work_;
  Collect collect_;
  std::vector<DocumentJob> waiting_, running_;
  size_t bytes_ = 0;
  std::future<void> result_;  // last, so that it is waited for before the rest goes
};

// Cuts valid UTF-8 to at most `limit` characters, and returns how many it keeps.
size_t keep_characters(std::string& text, size_t limit) {
  size_t count = 0, at = 0;
  // So many bytes cannot hold too many characters, and are quicker to count than to step through.
  while (at < text.size() && count < limit) {
    const size_t end = std::min(text.size(), at + limit - count);
    for (; at < end; ++at) count += !is_continuation(text[at]);
  }
  while (at < text.size() && is_continuation(text[at])) ++at;
  text.resize(at);
  return count;
}

class Tokenization {
 public:
  Tokenization(const DataFiles& files, const DataSettings& settings, TokenCacheWriter& writer,
               Progress& progress)
      : files_(files),
        settings_(settings),
        writer_(writer),
        progress_(progress),
        pool_(std::max(settings.threads, 1)) {}

  std::vector<TokenPair> train_tokenizer() {
    BpeTrainer trainer(pool_);
    DocumentPipeline pipeline(
        pool_, [&](DocumentJob& job, int thread) { trainer.add(job.document.text, thread); },
        [](const DocumentJob&) {});
    HoldOut hold_out;
    size_t characters = 0;
    read_documents(files_.training, settings_.field, "counting words", progress_,
                   [&](Document read) {
                     if (files_.validation.empty() && hold_out.takes(read)) return true;
                     characters += keep_characters(read.text, BpeTrainer::max_document_characters);
                     pipeline.add({std::move(read)});
                     return characters < BpeTrainer::max_characters;
                   });
    pipeline.finish();
    return trainer.train(round_up(settings_.vocabulary, 64), progress_);
  }

  void write(Split split, const std::optional<Vocabulary>& tokenizer) {
    const std::vector<DataFile>& files =
        split == Split::Training ? files_.training : files_.validation;
    if (files.empty()) return;
    if (files[0].format == DataFormat::Tokens) return copy_tokens(files, split);
    encode_text(files, split, *tokenizer);
  }

 private:
  void encode_text(std::span<const DataFile> files, Split split, const Vocabulary& tokenizer) {
    DocumentEncoder encoder(tokenizer, pool_.threads());
    std::vector<uint16_t> held;
    DocumentPipeline pipeline(
        pool_,
        [&](DocumentJob& job, int thread) {
          job.tokens = encoder.encode(job.document.text, thread);
        },
        [&](const DocumentJob& job) {
          if (!job.held_out) return writer_.add(split, job.tokens, job.document.starts_group);
          held.insert(held.end(), job.tokens.begin(), job.tokens.end());
        });
    HoldOut hold_out;
    const std::vector<std::string> notes =
        read_documents(files, settings_.field, "tokenizing", progress_, [&](Document read) {
          const bool held_out = files_.validation.empty() && hold_out.takes(read);
          pipeline.add({std::move(read), held_out});
          return true;
        });
    pipeline.finish();
    writer_.add(Split::Validation, held);
    for (const std::string& note : notes) progress_.note(note);
  }

  void copy_tokens(std::span<const DataFile> files, Split split) {
    const uint64_t total = total_size(files) / 2;
    const uint64_t kept = total - (files_.validation.empty() ? tokens_to_hold_out(total) : 0);
    progress_.begin("reading tokens", total, Progress::Unit::Tokens);
    uint64_t done = 0;
    std::vector<uint16_t> tokens;
    for (const DataFile& source : files) {
      const MappedFile file(source.path);
      if (file.bytes().empty() || file.bytes().size() % 2 != 0) {
        fail("{} {}, so it holds no 16-bit tokens; download or write it again",
             source.path.string(),
             file.bytes().empty() ? "is empty" : "has an odd number of bytes");
      }
      for (auto rest = file.bytes(); !rest.empty(); rest = rest.subspan(tokens.size() * 2)) {
        progress_.throw_if_cancelled();
        tokens.resize(
            std::min<uint64_t>({rest.size() / 2, 1 << 20, done < kept ? kept - done : UINT64_MAX}));
        file.read(rest.first(tokens.size() * 2), reinterpret_cast<std::byte*>(tokens.data()));
        writer_.add(done < kept ? split : Split::Validation, tokens);
        progress_.update(done += tokens.size());
      }
    }
    progress_.end();
  }

  const DataFiles& files_;
  const DataSettings& settings_;
  TokenCacheWriter& writer_;
  Progress& progress_;
  ThreadPool pool_;
};

}  // namespace

void tokenize_data(const DataFiles& files, const DataSettings& settings,
                   std::optional<Vocabulary> tokenizer, TokenCacheWriter& writer,
                   Progress& progress) {
  Tokenization tokenization(files, settings, writer, progress);
  std::vector<TokenPair> merges;
  if (!tokenizer && files.training[0].format != DataFormat::Tokens) {
    merges = tokenization.train_tokenizer();
    tokenizer = vocabulary_from_merges(merges);
  }
  if (tokenizer) writer.set_tokenizer(tokenizer->bos, std::move(merges));

  tokenization.write(Split::Training, tokenizer);
  if (writer.tokens(Split::Training) == 0)
    fail("{} holds no text; check the path", settings.source);
  tokenization.write(Split::Validation, tokenizer);
  if (writer.tokens(Split::Validation) > 0) return;
  if (!settings.validation.empty()) fail("{} holds no text; check the path", settings.validation);
  fail(
      "{} is too short to hold a part out, or is one document; give more data, or other data for "
      "validation",
      settings.source);
}

}  // namespace hearth::train

#pragma once

#include <zlib.h>

#include <random>

#include "base/file.h"
#include "base/json.h"
#include "hub/fixture.h"
#include "train/data/byte_reader.h"
#include "train/data/corpus.h"
#include "train/data/documents.h"

namespace hearth::train {

/// Paragraphs of made-up words, some of them not ASCII.
inline std::string prose(size_t bytes, unsigned seed = 1) {
  const std::vector<std::string> parts{"ka", "lo", "mi", "ter", "un", "é",
                                       "語", "🙂", " ",  " ",   " "};
  std::mt19937 random(seed);
  std::string text;
  while (text.size() < bytes) {
    text += parts[random() % parts.size()];
    if (random() % 30 == 0) text += random() % 3 == 0 ? ".\n\n" : ".\n";
  }
  return text + "end.";
}

inline std::string gzipped(std::string text) {
  z_stream stream{};
  deflateInit2(&stream, 1, Z_DEFLATED, MAX_WBITS + 16, 8, Z_DEFAULT_STRATEGY);
  std::string packed(deflateBound(&stream, text.size()), 0);
  stream.next_in = reinterpret_cast<Bytef*>(text.data());
  stream.avail_in = text.size();
  stream.next_out = reinterpret_cast<Bytef*>(packed.data());
  stream.avail_out = packed.size();
  deflate(&stream, Z_FINISH);
  packed.resize(stream.total_out);
  deflateEnd(&stream);
  return packed;
}

inline std::string json_lines(const std::vector<std::string>& texts) {
  std::string lines;
  for (const std::string& text : texts) lines += "{\"text\": " + json_string(text) + "}\n";
  return lines;
}

inline std::string token_file(const std::vector<uint16_t>& tokens) {
  return std::string(as_chars(std::span(tokens)));
}

inline std::string data_fixture(const std::string& name) {
  return test::content_of(test::fixture("train/data/files/" + name));
}

inline std::vector<int32_t> next_row(RowSource& rows, int context) {
  std::vector<int32_t> row(context + 1);
  rows.next(row);
  return row;
}

/// Has a home folder, and so a cache, of its own, and a mock as the only hub.
class CorpusTest : public test::HubTest {
 protected:
  std::unique_ptr<Corpus> open(const fs::path& source) {
    settings.source = source;
    return open_corpus(settings, progress);
  }

  /// Those of the training files, before any is held out.
  std::vector<std::string> documents(const fs::path& source) {
    settings.source = source;
    std::vector<std::string> texts;
    const auto notes = read_documents(find_data_files(settings, progress).training, settings.field,
                                      "", progress, [&](Document document) {
                                        texts.push_back(std::move(document.text));
                                        return true;
                                      });
    for (const std::string& note : notes) progress.note(note);
    return texts;
  }

  static std::vector<int32_t> validation_tokens(const Corpus& corpus) {
    const int context = static_cast<int>(corpus.tokens(Split::Validation)) - 1;
    return next_row(*corpus.rows(Split::Validation, {Packing::Windows, context}), context);
  }

  test::TempDir folder;
  DataSettings settings{.vocabulary = 320, .threads = 2};
};

}  // namespace hearth::train

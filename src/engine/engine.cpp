#include "engine/engine.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "base/file.h"
#include "base/strings.h"

namespace hearth {
namespace {

// The default context is never cut below this: weights that do not fit are paged from the disk.
constexpr int min_default_context = 4096;

uint64_t page_bytes(const Manifest& manifest, const Device& device) {
  uint64_t bytes = 0;
  for (const StateSlot& slot : manifest.slots)
    bytes += device.kv_page_bytes(slot.shape, KvFormat::Float);
  return bytes;
}

int choose_context(const Model& model, const Device& device, const EngineOptions& options,
                   Progress& progress) {
  const Manifest& manifest = model.manifest;
  const std::string& path = model.checkpoint.path.native();
  const uint64_t memory = device.memory();
  const auto tokens_in = [&](uint64_t bytes) {
    const uint64_t pages = bytes / (page_bytes(manifest, device) * options.sequences);
    return static_cast<int>(std::min<uint64_t>(pages * page_tokens, Engine::max_context));
  };

  if (options.context == 0) {
    const uint64_t budget = memory / 5 * 4;
    const int fits = std::max(tokens_in(budget - std::min(budget, manifest.weight_bytes())),
                              min_default_context);
    if (fits < manifest.context) {
      progress.note(fmt::format("context: {} of the model's {} tokens, to fit in {} of memory",
                                fits, manifest.context, format_bytes(memory)));
    }
    return std::min(fits, manifest.context);
  }
  if (options.context > manifest.context && manifest.context_is_fixed) {
    fail("{} has only {} positions, not {}; use --ctx {} or less", path, manifest.context,
         options.context, manifest.context);
  }
  if (options.context > tokens_in(memory)) {
    fail("a context of {} tokens for {} does not fit in {} of memory; use --ctx {} or less",
         options.context, path, format_bytes(memory), tokens_in(memory));
  }
  if (options.context > manifest.context) {
    progress.note(
        fmt::format("context: the model was made for {} tokens and may lose its way after them",
                    manifest.context));
  }
  return options.context;
}

}  // namespace

Engine::Engine(const Model& model, Device& device, const EngineOptions& options, Progress& progress)
    : model_(model),
      device_(device),
      context_(choose_context(model, device, options, progress)),
      pages_per_sequence_(divide_up(context_, page_tokens)),
      free_tables_(options.sequences),
      free_pages_(pages_per_sequence_ * options.sequences),
      residual_(device, size_t{max_rows} * model.manifest.width),
      kept_(device, size_t{max_rows} * model.manifest.width),
      logits_(device, size_t{max_rows} * model.manifest.vocabulary),
      tokens_(device, max_rows),
      positions_(device, max_rows),
      output_rows_(device, max_rows),
      page_tables_(device, free_pages_.available()),
      recent_(device, Sample::max_recent),
      sampled_(device, 1),
      places_(device, max_rows),
      sample_settings_(device, 1) {
  for (const StateSlot& slot : model.manifest.slots) {
    slots_.push_back(device.allocate(device.kv_page_bytes(slot.shape, KvFormat::Float) *
                                     free_pages_.available()));
  }
  for (const ScratchEntry& entry : model.manifest.scratch) {
    scratch_.push_back(device.allocate(sizeof(float) * max_rows * entry.items_per_row));
  }
  load_weights(progress);
}

void Engine::load_weights(Progress& progress) {
  const Manifest& manifest = model_.manifest;
  const bool fits = manifest.weight_bytes() < device_.memory();
  if (!fits) {
    progress.note(fmt::format(
        "the model's {} exceed the {} of memory, so it will be read from the disk as it runs",
        format_bytes(manifest.weight_bytes()), format_bytes(device_.memory())));
  }
  progress.begin("loading", manifest.weight_bytes(), Progress::Unit::Bytes);
  uint64_t loaded = 0;
  for (const WeightEntry& weight : manifest.weights) {
    progress.throw_if_cancelled();
    const Tensor tensor = weight.prepared();
    for (const Region& matrix : tensor.matrices) {
      // Most rows of a lookup table are never read, and need never be resident.
      if (fits && weight.role != Role::Lookup && matrix.file() != nullptr)
        matrix.file()->prefault(matrix.bytes());
    }
    weights_.push_back(device_.load(tensor));
    progress.update(loaded += weight.stored.bytes());
  }
  progress.end();
}

std::unique_ptr<Sequence> Engine::open_sequence() {
  if (free_tables_.available() == 0)
    fail("every sequence of this engine is in use; close one first");
  return std::unique_ptr<Sequence>(new Sequence(free_tables_, free_pages_));
}

void Engine::check_tokens(std::span<const Token> tokens) const {
  for (const Token token : tokens) {
    if (token >= 0 && token < model_.manifest.vocabulary) continue;
    fail("{} has no token {}; use ids from 0 to {}", model_.checkpoint.path.string(), token,
         model_.manifest.vocabulary - 1);
  }
}

void Engine::check_length(std::string_view what, size_t tokens) const {
  if (tokens <= static_cast<size_t>(context_)) return;
  const bool model_allows = tokens <= static_cast<size_t>(model_.manifest.context);
  fail("{} has {} tokens, but the context of {} holds {}; shorten it or {}", what, tokens,
       model_.checkpoint.path.string(), context_,
       model_allows ? "raise --ctx" : "use another model");
}

void Engine::check(std::span<const Input> inputs) const {
  size_t rows = 0;
  for (const Input& input : inputs) {
    rows += input.tokens.size();
    check_length("the text", input.sequence.length() + input.tokens.size());
    check_tokens(input.tokens);
    const auto same = [&](const Input& other) { return &other.sequence == &input.sequence; };
    if (input.tokens.empty() || std::ranges::count_if(inputs, same) > 1) {
      throw std::invalid_argument("each sequence of a step appears once, with at least one token");
    }
  }
  if (rows == 0 || rows > max_rows) throw std::invalid_argument("a step takes 1 to max_rows rows");
}

void Engine::append(Sequence& sequence, std::span<const Token> tokens) {
  const int table = sequence.table_ * pages_per_sequence_;
  const int length = sequence.length() + static_cast<int>(tokens.size());
  for (const Token token : tokens) {
    const int index = sequence.length();
    if (index % page_tokens == 0) {
      sequence.pages_.push_back(free_pages_.take());
      device_.upload(page_tables_ + table + index / page_tokens, {&sequence.pages_.back(), 1});
    }
    sequence.tokens_.push_back(token);
    batch_.tokens.push_back(token);
    batch_.positions.push_back(index);
    batch_.places.push_back({table, index, length});
  }
}

void Engine::forward(std::span<const Input> inputs) {
  check(inputs);
  for (auto* list : {&batch_.tokens, &batch_.positions, &batch_.output_rows}) list->clear();
  batch_.places.clear();
  int rows = 0;
  for (const Input& input : inputs) {
    append(input.sequence, input.tokens);
    const int end = rows + static_cast<int>(input.tokens.size());
    for (; rows < end; ++rows) {
      if (input.logits == Input::Logits::All ||
          (input.logits == Input::Logits::Last && rows + 1 == end)) {
        batch_.output_rows.push_back(rows);
      }
    }
  }
  device_.upload(tokens_, batch_.tokens);
  device_.upload(positions_, batch_.positions);
  device_.upload(places_, batch_.places);
  device_.upload(output_rows_, batch_.output_rows);

  const auto outputs = static_cast<int>(batch_.output_rows.size());
  if (rows > max_decoding_rows || outputs < rows) return run_layers(rows, outputs);
  std::unique_ptr<Recording>& recording = recordings_[rows];
  if (!recording) recording = device_.record([&] { run_layers(rows, outputs); });
  device_.replay(*recording);
}

void Engine::run_layers(int rows, int outputs) {
  const Manifest& manifest = model_.manifest;
  Pass pass{.device = device_,
            .manifest = manifest,
            .weights = weights_,
            .slots = slots_,
            .scratch = scratch_,
            .tokens = tokens_,
            .positions = positions_,
            .paged = {places_, page_tables_, context_},
            .ring = {places_, page_tables_, context_},
            .kv_format = KvFormat::Float,
            .x = {residual_, rows, manifest.width},
            .logits = {logits_, outputs, manifest.vocabulary},
            .output_rows = output_rows_,
            .kept = {kept_, outputs, manifest.width}};
  const Architecture& architecture = *model_.architecture;
  architecture.embed(pass);
  for (pass.layer = 0; pass.layer < manifest.layers; ++pass.layer)
    architecture.layer(pass.layer, pass);
  pass.done_mixing();
  architecture.head(pass);
}

void Engine::read(Sequence& sequence, std::span<const Token> tokens, Progress& progress) {
  progress.begin("reading the prompt", tokens.size(), Progress::Unit::Tokens);
  for (size_t done = 0; done < tokens.size();) {
    progress.throw_if_cancelled();
    const auto chunk = tokens.subspan(done, std::min<size_t>(max_rows, tokens.size() - done));
    done += chunk.size();
    forward({sequence, chunk, done == tokens.size() ? Input::Logits::Last : Input::Logits::None});
    wait();
    if (done < tokens.size()) progress.update(done);
  }
  progress.end();
}

std::vector<float> Engine::logits() {
  std::vector<float> values(batch_.output_rows.size() * model_.manifest.vocabulary);
  device_.download(logits_, values);
  wait();
  return values;
}

Token Engine::sample(const Sequence& sequence, const Sampling& sampling, int row) {
  if (row < 0 || row >= std::ssize(batch_.output_rows))
    throw std::invalid_argument("the last step has no such logits");
  const bool penalizes = sampling.repeat_penalty != 1 || sampling.presence_penalty != 0 ||
                         sampling.frequency_penalty != 0;
  const int64_t window = std::clamp<int64_t>(sampling.penalty_window, 0, Sample::max_recent);
  const auto recent =
      sequence.tokens().last(penalizes ? std::min<int64_t>(window, sequence.length()) : 0);
  const SampleSettings settings{.repeat_penalty = static_cast<float>(sampling.repeat_penalty),
                                .presence_penalty = static_cast<float>(sampling.presence_penalty),
                                .frequency_penalty = static_cast<float>(sampling.frequency_penalty),
                                .temperature = static_cast<float>(sampling.temperature),
                                .top_k = static_cast<int32_t>(sampling.top_k),
                                .top_p = static_cast<float>(sampling.top_p),
                                .min_p = static_cast<float>(sampling.min_p),
                                .recent_count = static_cast<int32_t>(recent.size()),
                                .seed = sampling.seed,
                                .position = sequence.length()};
  const int vocabulary = model_.manifest.vocabulary;
  Token token = Sample::no_token;
  device_.upload(sample_settings_, {&settings, 1});
  device_.upload(recent_, recent);
  device_.run(Sample{{logits_ + static_cast<size_t>(row) * vocabulary, 1, vocabulary},
                     sample_settings_,
                     recent_,
                     sampled_});
  device_.download(sampled_, {&token, 1});
  wait();
  if (token == Sample::no_token) fail_on_logits();
  return token;
}

void Engine::fail_on_logits() const {
  fail(
      "{} gave logits that are NaN or infinite; download it again, and if that does not help run "
      "`hearth selftest`",
      model_.checkpoint.path.string());
}

}  // namespace hearth

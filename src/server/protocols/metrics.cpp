#include <fmt/format.h>

#include "server/protocols/llama_cpp.h"

namespace hearth::server::protocols::llama_cpp {
namespace {

/// A page in Prometheus's text format.
struct Exposition {
  void counter(std::string_view name, auto value, std::string_view help) {
    add("counter", name, static_cast<double>(value), help);
  }
  void gauge(std::string_view name, auto value, std::string_view help) {
    add("gauge", name, static_cast<double>(value), help);
  }
  void add(std::string_view type, std::string_view name, double value, std::string_view help) {
    text += fmt::format("# HELP {0} {1}.\n# TYPE {0} {2}\n{0} {3}\n", name, help, type, value);
  }

  std::string text;
};

double per_second(uint64_t tokens, double seconds) {
  return seconds > 0 ? static_cast<double>(tokens) / seconds : 0;
}

void add_experts(Exposition& page, const tiers::Traffic& experts) {
  page.counter("hearth_experts_on_gpu_total", experts.on_gpu, "Experts found in a GPU's cache");
  page.counter("hearth_experts_in_ram_total", experts.in_ram, "Experts found in main memory");
  page.counter("hearth_experts_read_ahead_total", experts.read_ahead,
               "Experts read from the disk on a right guess");
  page.counter("hearth_experts_missed_total", experts.missed,
               "Experts read from the disk once they were needed");
  page.counter("hearth_experts_on_cpu_total", experts.on_cpu,
               "Experts that the CPU computed for a GPU");
  page.counter("hearth_experts_gpu_bytes_total", experts.gpu_bytes, "Bytes found in a GPU's cache");
  page.counter("hearth_experts_ram_bytes_total", experts.ram_bytes, "Bytes found in main memory");
  page.counter("hearth_experts_bus_bytes_total", experts.bus_bytes, "Bytes copied to a GPU");
  page.counter("hearth_experts_disk_bytes_total", experts.disk_bytes, "Bytes read from the disk");
  page.counter("hearth_experts_wait_seconds_total", experts.waited_seconds,
               "Time spent waiting for the disk");
}

}  // namespace

void metrics(Host& host, Exchange& exchange) {
  const JobQueue::Status now = host.status();
  Exposition page;
  // These have llama.cpp's names, so that its dashboards work.
  page.counter("llamacpp:prompt_tokens_total", now.read_tokens, "Tokens of prompts that were read");
  page.counter("llamacpp:prompt_seconds_total", now.read_seconds, "Time spent reading prompts");
  page.counter("llamacpp:tokens_predicted_total", now.picked_tokens, "Tokens generated");
  page.counter("llamacpp:tokens_predicted_seconds_total", now.decode_seconds,
               "Time spent generating");
  page.counter("llamacpp:n_decode_total", now.steps, "Steps of the engine");
  page.counter("llamacpp:n_tokens_max", now.longest_text, "Tokens of the longest text so far");
  page.counter("llamacpp:spec_decode_num_drafts_total", now.drafts.drafts, "Drafts verified");
  page.counter("llamacpp:spec_decode_num_draft_tokens_total", now.drafts.tokens, "Their tokens");
  page.counter("llamacpp:spec_decode_num_accepted_tokens_total", now.drafts.accepted,
               "Those of them that were right");
  page.gauge("llamacpp:prompt_tokens_seconds", per_second(now.read_tokens, now.read_seconds),
             "Mean speed of reading prompts");
  page.gauge("llamacpp:predicted_tokens_seconds", per_second(now.picked_tokens, now.decode_seconds),
             "Mean speed of generating");
  page.gauge("llamacpp:requests_processing", now.running, "Replies that are running");
  page.gauge("llamacpp:requests_deferred", now.waiting, "Replies that are queued or parked");

  page.counter("hearth_reused_tokens_total", now.reused_tokens, "Tokens of prompts not read again");
  page.counter("hearth_replies_completed_total", now.completed, "Replies that reached their end");
  page.counter("hearth_replies_cancelled_total", now.cancelled, "Replies whose client hung up");
  page.counter("hearth_replies_failed_total", now.failed, "Replies that a fault ended");
  page.counter("hearth_replies_parked_total", now.parked, "Times that a reply gave up its place");
  page.counter("hearth_faults_total", now.faults, "Faults of the engine");
  page.gauge("hearth_ready", now.health == JobQueue::Health::Ready, "1 if requests are taken");
  page.gauge("hearth_loaded", now.loaded, "0 while no model is in memory");
  page.gauge("hearth_pool_usage_ratio", now.pool_share, "Share of the pages that replies hold");
  page.gauge("hearth_cache_ram_bytes", now.cache_ram_bytes, "Idle state in main memory");
  page.gauge("hearth_cache_disk_bytes", now.cache_folder_bytes, "Idle state on disk");
  add_experts(page, now.experts);
  exchange.respond(200, "text/plain; version=0.0.4; charset=utf-8", page.text);
}

}  // namespace hearth::server::protocols::llama_cpp

#include "train/research/results_table.h"

#include <algorithm>

#include "base/strings.h"

namespace hearth::train {
namespace {

/// Text that stays in its cell, and that a spreadsheet takes for neither a formula nor a quotation.
std::string plain_cell(std::string text) {
  std::ranges::replace_if(text, [](unsigned char c) { return c < ' ' || c == 0x7F; }, ' ');
  std::ranges::replace(text, '"', '\'');
  const std::string_view trimmed = trim_ascii(text);
  return fmt::format("{}{}", trimmed.find_first_of("=+-@") == 0 ? "'" : "", trimmed);
}

}  // namespace

std::string results_table(std::span<const TrialRecord> trials) {
  std::string table = "commit\tval_bpb\tmemory_gb\tstatus\tdescription\n";
  for (const TrialRecord& trial : trials) {
    const bool crashed = trial.verdict == Verdict::Crash;
    const bool close = trial.verdict == Verdict::TooClose;
    const std::string remark = close ? std::string(verdict_name(trial.verdict)) : trial.reason;
    table += fmt::format(
        "{}\t{:.6f}\t{:.1f}\t{}\t{}\n", trial.commit, crashed ? 0 : mean_score(trial.scores),
        crashed ? 0 : trial.peak_memory_mib / 1024,
        verdict_name(close ? Verdict::Discard : trial.verdict),
        plain_cell(trial.description + (remark.empty() ? "" : " [" + remark + "]")));
  }
  return table;
}

}  // namespace hearth::train

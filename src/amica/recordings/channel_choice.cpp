#include "amica/recordings/channel_choice.h"

#include <algorithm>
#include <map>
#include <set>

#include "base/strings.h"

namespace hearth::amica {
namespace {

std::string listed(std::span<const std::string> names) {
  return printable(join(names, ", "), 2000);
}

/// The indexes of the channels with these names. Case counts only where it tells two apart.
std::set<int> channels_named(const StoredRecording& stored, std::span<const std::string> wanted) {
  std::vector<std::string> names;
  for (const StoredChannel& one : stored.channels) names.push_back(one.channel.name);
  std::set<int> found;
  for (const std::string& given : wanted) {
    const std::string_view name = trim_ascii(given);
    const bool exact = std::ranges::find(names, name) != names.end();
    bool known = false;
    for (int i = 0; i < std::ssize(names); ++i) {
      if (exact ? names[i] != name : lowercase_ascii(names[i]) != lowercase_ascii(name)) continue;
      found.insert(i);
      known = true;
    }
    if (!known) {
      fail("{} has no channel '{}'; its channels are {}", stored.path.string(), printable(name),
           listed(names));
    }
  }
  return found;
}

bool is_status_name(std::string_view name) {
  static constexpr std::array names{"status",  "trigger", "triggers", "trig", "marker",
                                    "markers", "event",   "events",   "stim", "sti 014"};
  return std::ranges::find(names, lowercase_ascii(name)) != names.end();
}

void require_one_rate(const StoredRecording& stored) {
  std::map<int64_t, std::vector<std::string>> by_rate;
  for (const StoredChannel& one : stored.channels)
    by_rate[one.per_record].push_back(one.channel.name);
  if (by_rate.size() == 1) return;
  const auto usual = std::ranges::max_element(
      by_rate, {}, [](const auto& group) { return std::pair(group.second.size(), group.first); });
  const auto rate = [&](int64_t per_record) {
    if (stored.records_per_second == 0) return fmt::format("{} samples a record", per_record);
    return fmt::format("{:g} Hz", static_cast<double>(per_record) * stored.records_per_second);
  };
  std::string groups;
  std::vector<std::string> others;
  for (const auto& [per_record, names] : by_rate) {
    if (per_record == usual->first) continue;
    groups += fmt::format("{} at {}, ", listed(names), rate(per_record));
    others.insert(others.end(), names.begin(), names.end());
  }
  fail("{} mixes sampling rates: {}and the other {} at {}; add --exclude \"{}\"",
       stored.path.string(), groups, usual->second.size(), rate(usual->first),
       printable(join(others, ","), 2000));
}

std::optional<double> microvolts_in(std::string_view unit) {
  // The micro sign and the Greek letter are different characters.
  for (const auto& [name, factor] : {std::pair{"v", 1e6},
                                     {"mv", 1e3},
                                     {"uv", 1.0},
                                     {"\u00B5v", 1.0},
                                     {"\u03BCv", 1.0},
                                     {"nv", 1e-3}})
    if (lowercase_ascii(unit) == name) return factor;
  return std::nullopt;
}

void convert_to_microvolts(StoredRecording& stored) {
  std::vector<std::string> converted, foreign;
  for (StoredChannel& one : stored.channels) {
    const std::optional<double> factor = microvolts_in(one.unit);
    if (!factor && !one.unit.empty())
      foreign.push_back(fmt::format("{} ({})", one.channel.name, one.unit));
    if (factor.value_or(1) == 1) continue;
    one.gain *= *factor;
    one.shift *= *factor;
    converted.push_back(one.channel.name);
  }
  if (!converted.empty()) {
    stored.notes.push_back(fmt::format(
        "converted {} to microvolts",
        converted.size() == stored.channels.size() ? "all channels" : listed(converted)));
  }
  if (!foreign.empty())
    stored.notes.push_back("these channels are not voltages, and may be worth an --exclude: " +
                           listed(foreign));
}

}  // namespace

void choose_channels(StoredRecording& stored, const ReadOptions& options) {
  const std::set<int> picked = channels_named(stored, options.channels);
  const std::set<int> excluded = channels_named(stored, options.excluded);
  std::vector<StoredChannel> kept;
  std::vector<std::string> not_signals;
  for (int index = 0; StoredChannel & one : stored.channels) {
    one.channel.index = index++;
    if (excluded.contains(one.channel.index) ||
        (!picked.empty() && !picked.contains(one.channel.index)))
      continue;
    if (one.holds_text || (picked.empty() && is_status_name(one.channel.name))) {
      not_signals.push_back(one.channel.name);
      continue;
    }
    if (!one.fault.empty()) {
      fail("{}: channel {} {}; mend the file, or exclude the channel", stored.path.string(),
           printable(one.channel.name), one.fault);
    }
    kept.push_back(std::move(one));
  }
  if (kept.empty())
    fail("no channel of {} is left to fit; check the file and the choice of channels",
         stored.path.string());
  if (!not_signals.empty())
    stored.notes.push_back("left out the annotation and status channels: " + listed(not_signals));
  stored.channels = std::move(kept);
  require_one_rate(stored);
  convert_to_microvolts(stored);
}

}  // namespace hearth::amica

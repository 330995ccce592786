#include "amica/results/study.h"

#include <algorithm>
#include <map>
#include <set>

#include "amica/results/folder.h"
#include "base/strings.h"

namespace hearth::amica {
namespace {

constexpr const char* study_table_name = "study.csv";

/// Whether this is a table or a .set that an earlier run wrote.
bool is_own_output(const fs::path& file) {
  const std::string name = file.filename().string();
  return (name == study_table_name || name.ends_with(set_copy_ending)) &&
         fs::exists(file.parent_path() / FolderLock::file_name);
}

void add_recordings_under(const fs::path& folder, std::vector<fs::path>& found) {
  std::error_code error;
  std::vector<fs::path> entries(fs::directory_iterator(folder, error), {});
  if (error) fail_on_file("read", folder, error.value());
  std::ranges::sort(entries);
  for (const fs::path& entry : entries) {
    if (entry.filename().string().starts_with('.')) continue;
    if (!fs::is_directory(entry, error)) {
      if (is_recording(entry) && !is_own_output(entry)) found.push_back(entry);
    } else if (!fs::is_symlink(entry)) {
      add_recordings_under(entry, found);
    }
  }
}

/// Longer with each level: the stem, then with the extension, then after each folder above.
std::string folder_name_at(int level, const fs::path& recording) {
  fs::path path = fs::absolute(recording).lexically_normal();
  std::string name = path.stem().string();
  if (level % 2 == 1 && path.has_extension()) name += "_" + path.extension().string().substr(1);
  for (int i = 0; i < level / 2; ++i)
    name = (path = path.parent_path()).filename().string() + "_" + name;
  return name.find_first_not_of('.') == std::string::npos ? "_" + name : name;
}

/// Case does not tell names apart, since some disks ignore it.
void name_folders(std::vector<Subject>& subjects) {
  constexpr int levels = 10;
  std::set<std::string> taken{study_table_name};
  const auto claim = [&](Subject& subject, const std::string& name) {
    if (subject.folder.empty() && taken.insert(lowercase_ascii(name)).second) subject.folder = name;
  };
  for (int level = 0; level < levels; ++level) {
    std::map<std::string, int> uses;
    for (const Subject& subject : subjects)
      ++uses[lowercase_ascii(folder_name_at(level, subject.recording))];
    for (Subject& subject : subjects) {
      const std::string name = folder_name_at(level, subject.recording);
      if (uses[lowercase_ascii(name)] == 1) claim(subject, name);
    }
  }
  for (Subject& subject : subjects) {
    for (int i = 1; subject.folder.empty(); ++i)
      claim(subject, fmt::format("{}_{}", folder_name_at(0, subject.recording), i));
  }
}

std::string text_cell(std::string_view text) {
  const std::string line = printable(text, 1000);
  std::string cell = trim_ascii(line).find_first_of("=+-@") == 0 ? "\"'" : "\"";
  for (const char c : line) cell.append(c == '"' ? 2 : 1, c);
  return cell + '"';
}

}  // namespace

std::string_view Subject::state() const {
  if (!error.empty()) return "failed";
  if (!summary) return "waiting";
  return summary->was_interrupted() ? "interrupted" : "done";
}

std::vector<Subject> find_subjects(const std::vector<fs::path>& inputs) {
  std::vector<fs::path> found;
  for (const fs::path& input : inputs) {
    const size_t before = found.size();
    if (fs::is_directory(input))
      add_recordings_under(input, found);
    else
      found.push_back(input);
    if (found.size() == before)
      fail("{} holds no recordings in a known format; name the files", input.string());
  }
  std::vector<Subject> subjects;
  std::set<fs::path> seen;
  for (const fs::path& path : found) {
    if (seen.insert(fs::absolute(path).lexically_normal()).second)
      subjects.push_back({.recording = path});
  }
  name_folders(subjects);
  return subjects;
}

std::string study_table(const std::vector<Subject>& subjects) {
  std::string table =
      "recording,folder,state,channels,rank,samples,rejected,iterations,stop,log_likelihood,seed,"
      "error\n";
  for (const Subject& subject : subjects) {
    // The slash keeps a folder such as 007 from being read as 7.
    table += fmt::format("{},{},{},", text_cell(subject.recording.string()),
                         text_cell(subject.folder + "/"), subject.state());
    const std::optional<Summary>& s = subject.summary;
    table += s ? fmt::format("{},{},{},{},{},{},{:.10f},{},", s->channels, s->rank, s->samples,
                             s->rejected, s->iterations, s->stop, s->log_likelihood, s->seed)
               : ",,,,,,,,";
    table += (subject.error.empty() ? "" : text_cell(subject.error)) + "\n";
  }
  return table;
}

void run_study(std::vector<Subject>& subjects, const fs::path& out, AnalysisOptions options,
               Progress& progress) {
  const FolderLock lock(out);
  options.resumes = true;
  for (size_t i = 0; i < subjects.size() && !progress.cancelled(); ++i) {
    Subject& subject = subjects[i];
    progress.note(fmt::format("[{} of {}] {}", i + 1, subjects.size(),
                              printable(subject.recording.string(), 300)));
    try {
      const auto [summary, was_finished] =
          analyze(subject.recording, out / subject.folder, options, progress);
      subject.summary = summary;
      progress.note(was_finished ? "finished earlier, so it is skipped" : summary.sentence());
    } catch (const Cancelled&) {
      break;
    } catch (const std::exception& error) {
      subject.error = error.what();
      progress.note(fmt::format("failed: {}", subject.error));
    }
    replace_file(out / study_table_name, study_table(subjects));
  }
}

}  // namespace hearth::amica

#include "amica/results/folder.h"

#include <vector>

#include "base/error.h"
#include "base/leftovers.h"
#include "base/make_folder.h"

namespace hearth::amica {
namespace {

// W is first, because loadmodout15 loads nothing without it.
constexpr std::string_view model_file_names[] = {"W",         "A",     "S",   "mean",  "c",
                                                 "gm",        "alpha", "mu",  "sbeta", "rho",
                                                 "comp_list", "LL",    "LLt", "nd"};
constexpr std::string_view other_result_names[] = {"checkpoint", "summary.json", "report.html"};

std::vector<fs::path> model_files_in(const fs::path& folder) {
  std::vector<fs::path> names;
  for (const std::string_view name : model_file_names) {
    if (fs::is_regular_file(folder / name)) names.emplace_back(name);
  }
  return names;
}

/// Relative to the folder.
std::vector<fs::path> results_in(const fs::path& folder) {
  std::vector<fs::path> names = model_files_in(folder);
  for (const std::string_view name : other_result_names) {
    if (fs::is_regular_file(folder / name)) names.emplace_back(name);
  }
  std::error_code none;
  for (const fs::path& snapshot : fs::directory_iterator(folder / "history", none)) {
    if (fs::exists(snapshot / "W", none)) names.push_back("history" / snapshot.filename());
  }
  return names;
}

void move_entries(const std::vector<fs::path>& names, const fs::path& from, const fs::path& to) {
  for (const fs::path& name : names) {
    make_folder((to / name).parent_path());
    std::error_code error;
    fs::rename(from / name, to / name, error);
    if (error) fail_on_file("move", from / name, error.value());
  }
}

void move_results(const fs::path& from, const fs::path& to) {
  move_entries(results_in(from), from, to);
  if (fs::is_regular_file(from / "out.txt")) move_entries({"out.txt"}, from, to);
  std::error_code not_empty;
  if (fs::is_directory(fs::symlink_status(from / "history")))
    fs::remove(from / "history", not_empty);
}

/// It is there while results move to previous/, so that the next run can finish what a kill cut.
fs::path moving_mark(const fs::path& folder) {
  return folder / "previous" / ".moving";
}

void move_to_previous(const fs::path& folder) {
  move_results(folder, folder / "previous");
  fs::remove(moving_mark(folder));
}

/// A full disk has no room for a folder to move them to, but a new name still hides the weights.
void rename_weights(const fs::path& folder, const char* name) {
  std::error_code ignored;
  fs::rename(folder / "W", folder / name, ignored);
}

}  // namespace

FolderLock::FolderLock(const fs::path& folder) : lock_(folder / file_name) {
  make_folder(folder);
  if (!lock_.try_lock())
    fail("another run is using {}; wait for it, or choose another folder", folder.string());
}

ResultFolder::ResultFolder(fs::path path) : path_(std::move(path)), lock_(path_) {
  remove_drafts(path_, model_file_names);
  remove_drafts(path_, other_result_names);
  remove_temporary_folders(path_);
  remove_temporary_folders(path_ / "history");
  // The first file to move is W. Without it there, nothing has moved, and nothing needs to.
  if (std::error_code ignored; !fs::exists(path_ / "previous/W", ignored)) {
    fs::remove(moving_mark(path_), ignored);
  } else if (fs::exists(moving_mark(path_), ignored)) {
    move_to_previous(path_);
  }
}

bool ResultFolder::has_results() const {
  return !results_in(path_).empty();
}

void ResultFolder::set_results_aside() {
  if (!has_results()) return;
  try {
    displaced_.emplace(path_);
    move_results(path_ / "previous", displaced_->path());
    make_folder(path_ / "previous");
    replace_file(moving_mark(path_), "");
    move_to_previous(path_);
  } catch (const std::exception&) {
    rename_weights(path_, "W.previous");
    throw;
  }
}

fs::path ResultFolder::after_setting_aside(const fs::path& folder) const {
  const fs::path inner =
      fs::weakly_canonical(fs::absolute(folder)).lexically_relative(fs::canonical(path_));
  if (inner.empty()) return folder;
  const fs::path first = *inner.begin();
  if (first == "." || first == "history") return (path_ / "previous" / inner).lexically_normal();
  if (first == "previous" && displaced_)
    return displaced_->path() / inner.lexically_relative("previous");
  return folder;
}

void ResultFolder::withdraw_model() const {
  try {
    move_entries(model_files_in(path_), path_, path_ / "failed");
  } catch (const Error&) {
    rename_weights(path_, "W.failed");
  }
}

}  // namespace hearth::amica

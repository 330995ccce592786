#include "server/library/file_stamp.h"

#include <algorithm>

#include "base/file.h"
#include "hub/folder.h"
#include "hub/gguf_files.h"
#include "hub/vision_towers.h"

namespace hearth::server {

FileStamp FileStamp::of(const fs::path& model) {
  FileStamp stamp{model};
  const auto add = [&](const fs::path& file) {
    std::error_code absent;
    stamp.bytes += hub::size_of(file).value_or(0);
    stamp.modified = std::max(stamp.modified, fs::last_write_time(file, absent));
  };
  if (hub::is_folder(model)) {
    for (const std::string& file : hub::weight_files(model)) add(model / file);
    for (const char* file : hub::small_files) add(model / file);
  } else {
    for (const std::string& part : hub::all_parts(model)) add(part);
    if (const auto towers = hub::vision_towers_beside(model); !towers.empty()) add(towers.front());
    const fs::path folder = model.has_parent_path() ? model.parent_path() : ".";
    for (const std::string& name : hub::names_in(folder)) {
      if (name.ends_with(".gguf")) stamp.bytes_around += hub::size_of(folder / name).value_or(0);
    }
  }
  return stamp;
}

}  // namespace hearth::server

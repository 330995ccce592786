#include "hub/preview.h"

#include "base/file.h"
#include "base/partial_file.h"
#include "base/strings.h"
#include "formats/gguf.h"
#include "formats/safetensors.h"
#include "hub/cache.h"

namespace hearth::hub {
namespace {

/// Thrown to hang up.
struct HeaderIsWhole {};

using HeaderCheck = bool (*)(const fs::path&);

// A header's length shows only as it is read, so it is tried each time that half as much again has
// come. That needs no ranges, which not every mirror serves.
void fetch_header(const RemoteFile& file, const fs::path& path, HeaderCheck is_whole,
                  const RemoteRepo& remote, Http& http) {
  PartialFile start(path);
  Request request = remote.request_for(file.path);
  uint64_t next_try = 0;
  request.on_start = [&](const Response&) {
    start.clear();
    next_try = 1 << 14;
  };
  request.on_data = [&](std::string_view bytes) {
    start.append(bytes);
    if (start.size() < next_try) return;
    if (is_whole(path)) throw HeaderIsWhole();
    next_try = start.size() + start.size() / 2;
  };
  try {
    http.retry([&] {
      const Response response = http.send(request);
      if (!response.ok()) remote.explain_refusal(request, response);
      if (start.size() < file.size)
        throw Transient(fmt::format("{} ended within its header; try again", request.subject));
    });
  } catch (const HeaderIsWhole&) {  // NOLINT(bugprone-empty-catch): that is all that was wanted
  }
  std::error_code error;
  fs::resize_file(path, file.size, error);
  if (error) fail_on_file("write", path, error.value());
}

}  // namespace

void preview(const Plan& plan, RemoteRepo& remote, Http& http, const fs::path& folder) {
  for (const RemoteFile& file : plan.files) {
    const fs::path path = folder / file.path;
    make_folder(path.parent_path());
    const std::string kind = lowercase_ascii(path.extension().string());
    if (kind == ".gguf") {
      fetch_header(file, path, has_whole_gguf_header, remote, http);
    } else if (kind == ".safetensors") {
      fetch_header(file, path, has_whole_safetensors_header, remote, http);
    } else {
      replace_file(path, remote.read(file.path));
    }
  }
}

}  // namespace hearth::hub

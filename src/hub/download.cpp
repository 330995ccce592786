#include "hub/download.h"

#include <algorithm>

#include "base/file.h"
#include "base/file_lock.h"
#include "base/partial_file.h"
#include "base/strings.h"
#include "hub/cache.h"
#include "hub/checksum.h"
#include "hub/folder.h"
#include "hub/unfinished.h"

namespace hearth::hub {
namespace {

using namespace std::chrono_literals;

/// One file on its way into a blob. The caller holds the blob's lock.
class BlobDownload {
 public:
  /// `done_before` is the part of the progress bar that earlier files have filled.
  BlobDownload(const RemoteFile& file, const fs::path& partial, Progress& progress,
               uint64_t done_before)
      : file_(file),
        partial_(partial),
        checksum_(file),
        progress_(progress),
        done_before_(done_before) {}

  void run(const RemoteRepo& remote, Http& http, const fs::path& blob) {
    // Each try starts at the hub, because the links that it gives out expire.
    const Request request = remote.request_for(file_.path);
    if (!checksum_.known()) {
      progress_.note(fmt::format("{} has no checksum; only its size is checked", request.subject));
    }
    if (partial_.size() > file_.size) start_again();
    check_what_is_there();
    http.retry([&] { fetch_rest(request, remote, http); }, [&] { return partial_.size(); });
    if (!checksum_.matches()) discard(request, "does not match its checksum");
    partial_.commit(blob);
  }

 private:
  void check_what_is_there() {
    std::vector<char> buffer(1 << 20);
    for (uint64_t offset = 0; offset < partial_.size();) {
      progress_.throw_if_cancelled();
      const std::string_view bytes = partial_.read(offset, buffer);
      checksum_.add(bytes);
      offset += bytes.size();
      progress_.update(done_before_ + offset);
    }
  }

  void fetch_rest(Request request, const RemoteRepo& remote, Http& http) {
    if (partial_.size() == file_.size) return;
    const auto cannot_resume = [&] {
      start_again();
      throw Transient(fmt::format("cannot resume {}; try again", request.subject));
    };
    request.offset = partial_.size();
    request.on_start = [&](const Response& response) {
      if (response.status == 200) return start_again();  // the server ignored the range
      const std::string range = response.header("content-range");
      if (!range.starts_with(fmt::format("bytes {}-", request.offset))) cannot_resume();
    };
    request.on_data = [&](std::string_view bytes) {
      if (bytes.size() > file_.size - partial_.size()) discard(request, "is longer than announced");
      partial_.append(bytes);
      checksum_.add(bytes);
      progress_.update(done_before_ + partial_.size());
    };
    const Response response = http.send(request);
    if (response.status == 416) cannot_resume();
    if (!response.ok()) remote.explain_refusal(request, response);
    if (partial_.size() < file_.size) {
      throw Transient(fmt::format("{} ended after {} of {}; try again", request.subject,
                                  format_bytes(partial_.size()), format_bytes(file_.size)));
    }
  }

  void start_again() {
    partial_.clear();
    checksum_ = Checksum(file_);
  }

  [[noreturn]] void discard(const Request& request, std::string_view fault) {
    partial_.clear();
    fail("{} {} and was deleted; try again, and if it recurs, check the proxy and HF_ENDPOINT",
         request.subject, fault);
  }

  const RemoteFile& file_;
  PartialFile partial_;
  Checksum checksum_;
  Progress& progress_;
  uint64_t done_before_;
};

void acquire(
    FileLock& lock, const std::string& subject, Progress& progress,
    const std::function<void()>& meanwhile = [] {}) {
  if (lock.try_lock()) return;
  progress.note(fmt::format("waiting for another program that is working on {}", subject));
  do {
    pause(50ms, progress);
    meanwhile();
  } while (!lock.try_lock());
}

uint64_t bytes_so_far(const CachedRepo& cache, const RemoteFile& file) {
  return std::min(size_of(cache.partial_blob(file.etag)).value_or(0), file.size);
}

void check_free_space(const std::vector<RemoteFile>& files, const CachedRepo& cache) {
  uint64_t needed = 0;
  for (const RemoteFile& file : files) needed += file.size - bytes_so_far(cache, file);
  const uint64_t available = free_disk_space(cache.folder());
  if (needed <= available) return;
  fail("{} needs {} but {} has only {} free; free some space, or set HF_HOME to a larger disk",
       cache.name(), format_bytes(needed), cache.folder().parent_path().string(),
       format_bytes(available));
}

void download_blobs(const std::vector<RemoteFile>& files, const CachedRepo& cache,
                    const RemoteRepo& remote, Http& http, Progress& progress) {
  uint64_t total = 0;
  uint64_t resumed = 0;
  for (const RemoteFile& file : files) {
    total += file.size;
    resumed += bytes_so_far(cache, file);
  }
  progress.note(fmt::format("downloading {} ({}{})", cache.name(), format_bytes(total),
                            resumed > 0 ? ", resuming after " + format_bytes(resumed) : ""));
  progress.begin(fs::path(cache.name()).filename().string(), total, Progress::Unit::Bytes);
  uint64_t done = 0;
  for (const RemoteFile& file : files) {
    FileLock lock(cache.blob_lock(file.etag));
    acquire(lock, remote.request_for(file.path).subject, progress,
            [&] { progress.update(done + bytes_so_far(cache, file)); });
    if (!cache.has_content(remote.commit(), file)) {
      BlobDownload(file, cache.partial_blob(file.etag), progress, done)
          .run(remote, http, cache.blob(file.etag));
    }
    done += file.size;
    progress.update(done);
  }
  progress.end();
}

}  // namespace

fs::path download(const Plan& plan, const RemoteRepo& remote, Http& http, Progress& progress) {
  const CachedRepo cache(remote.name().repo, remote.name().kind);
  const std::string& commit = remote.commit();
  const auto missing = [&] {
    std::vector<RemoteFile> files = plan.files;
    std::erase_if(files, [&](const RemoteFile& file) { return cache.has_content(commit, file); });
    return files;
  };
  check_free_space(missing(), cache);

  make_folder(cache.lock_folder());
  FileLock lock(cache.repo_lock(), FileLock::Mode::Shared);
  acquire(lock, cache.name(), progress);
  cache.create_folders();
  if (const auto files = missing(); !files.empty()) {
    if (plan.is_noted) note_download(cache, remote.name(), plan.files);
    download_blobs(files, cache, remote, http, progress);
  }

  for (const std::string& path : plan.absent) cache.mark_absent(commit, path);
  for (const RemoteFile& file : plan.files) cache.link(commit, file);
  cache.set_ref(remote.name().revision, commit);
  if (plan.is_noted) note_finished(cache, remote.name(), plan.files);
  return cache.snapshot(commit);
}

}  // namespace hearth::hub

#include "server/pictures/picture_store.h"

#include <algorithm>

#include "engine/cache/digest.h"
#include "images/image.h"
#include "server/exchange.h"
#include "server/pictures/sources.h"
#include "server/refusal.h"

namespace hearth::server {
namespace {

// It keeps a whole context's worth, so that no conversation pushes out its own, and at least this.
constexpr size_t least_kept_picture_tokens = 65'536;
constexpr size_t max_kept_pictures = 1024;
// Files wait until all have been counted, unless they take more than this. Only fetched ones can.
constexpr size_t max_waiting_image_bytes = 64 << 20;

/// `work` is given the image's name for its errors.
template <class Work>
void blaming_image(const std::string& path, const Work& work) {
  try {
    work("the image at " + path);
  } catch (const HungUp&) {
    throw;
  } catch (const Error& error) {
    throw Refusal(400, error.what(), path);
  }
}

}  // namespace

void PictureStore::check(std::span<const SentImage> images) const {
  if (images.empty()) return;
  if (!settings_.sight) throw Refusal(400, settings_.blindness, images.front().path);
  if (images.size() > max_images) {
    throw Refusal(
        400,
        fmt::format("the request has {} images, and the limit is {}; leave out the oldest",
                    images.size(), max_images),
        images[max_images].path);
  }
  for (const auto& [path, source] : images) {
    if (settings_.fetches_urls || !is_remote_source(source)) continue;
    throw Refusal(400,
                  fmt::format("the image at {} is a URL, which this server does not fetch; send it "
                              "in base64, or start the server with --fetch-images",
                              path),
                  path);
  }
}

PictureStore::Prepared PictureStore::prepare(std::span<const SentImage> images, size_t room,
                                             const std::stop_token& hang_up) {
  const Deadline deadline = std::chrono::steady_clock::now() + settings_.fetch_time;
  Prepared prepared;
  std::vector<Counted> fitting;
  size_t waiting_bytes = 0;
  for (const SentImage& image : images) {
    Counted counted = count(image, deadline, hang_up);
    prepared.tokens += counted.tokens;
    if (prepared.tokens > room) continue;
    waiting_bytes += counted.file.size();
    if (waiting_bytes > max_waiting_image_bytes) decode(counted, hang_up);
    fitting.push_back(std::move(counted));
  }
  if (prepared.tokens > room) return prepared;
  for (Counted& counted : fitting) {
    decode(counted, hang_up);
    prepared.pictures.push_back(counted.picture);
  }
  return prepared;
}

PictureStore::Counted PictureStore::count(const SentImage& image, Deadline deadline,
                                          const std::stop_token& hang_up) {
  if (hang_up.stop_requested()) throw HungUp();
  Counted counted{image.path};
  blaming_image(image.path, [&](const std::string& name) {
    // What a URL gives may change, so it is fetched every time.
    const bool is_remote = is_remote_source(image.source);
    std::string file = is_remote ? fetch_remote_source(image.source, name, deadline, hang_up) : "";
    const std::string_view known_by = is_remote ? file : image.source;
    counted.digest = cache::sha256(known_by);
    counted.picture = recall(counted.digest);
    if (counted.picture) {
      counted.tokens = counted.picture->tokens.size();
      return;
    }
    counted.file = is_remote ? std::move(file) : decode_inline_source(image.source, name);
    counted.tokens = settings_.sight->count_tokens(measure_image(counted.file, name));
  });
  return counted;
}

void PictureStore::decode(Counted& image, const std::stop_token& hang_up) {
  if (image.picture) return;
  const std::string file = std::move(image.file);
  const std::lock_guard lock(decoding_);
  if (hang_up.stop_requested()) throw HungUp();
  image.picture = recall(image.digest);  // if it came twice, or in another request too
  if (image.picture) return;
  blaming_image(image.path, [&](const std::string& name) {
    image.picture = settings_.sight->prepare(decode_image(file, name));
  });
  keep(image.digest, image.picture);
}

std::shared_ptr<const Picture> PictureStore::recall(const Digest& digest) {
  const std::lock_guard lock(keeping_);
  const auto found =
      std::ranges::find_if(kept_, [&](const auto& entry) { return entry.first == digest; });
  if (found == kept_.end()) return nullptr;
  kept_.splice(kept_.begin(), kept_, found);
  return found->second;
}

void PictureStore::keep(const Digest& digest, std::shared_ptr<const Picture> picture) {
  const std::lock_guard lock(keeping_);
  kept_tokens_ += picture->tokens.size();
  kept_.emplace_front(digest, std::move(picture));
  while (kept_tokens_ > std::max(context_, least_kept_picture_tokens) ||
         kept_.size() > max_kept_pictures) {
    kept_tokens_ -= kept_.back().second->tokens.size();
    kept_.pop_back();
  }
}

}  // namespace hearth::server

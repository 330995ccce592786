#include "server/hosting/model_switch.h"

#include <algorithm>
#include <utility>

#include "base/strings.h"
#include "server/exchange.h"
#include "server/refusal.h"

namespace hearth::server {
namespace {

/// Lets go of a lock for as long as it lives.
class Unlocked {
 public:
  explicit Unlocked(std::unique_lock<std::mutex>& lock) : lock_(lock) { lock_.unlock(); }
  ~Unlocked() { lock_.lock(); }
  Unlocked(const Unlocked&) = delete;
  Unlocked& operator=(const Unlocked&) = delete;

 private:
  std::unique_lock<std::mutex>& lock_;
};

}  // namespace

/// Shows a load's progress in the change.
class ModelSwitch::Watcher final : public Progress {
 public:
  explicit Watcher(ModelSwitch& owner) : owner_(owner) {}

  void begin(std::string_view /*label*/, uint64_t total, Unit /*unit*/) override {
    const Lock lock(owner_.mutex_);
    owner_.change_->done = 0;
    owner_.change_->total = total;
  }
  void update(uint64_t done) override {
    const Lock lock(owner_.mutex_);
    owner_.change_->done = done;
  }
  void note(std::string_view line) override { owner_.notes_.note(line); }
  bool cancelled() const override { return owner_.stopping_; }

 private:
  ModelSwitch& owner_;
};

ModelSwitch::ModelSwitch(Opener open, Progress& notes, SwitchPace pace)
    : open_(std::move(open)), notes_(notes), pace_(pace) {}

void ModelSwitch::start_with(const NamedFile& model, Loader loader, Progress& progress) {
  std::unique_ptr<ServedModel> served = loader(progress);
  loaded_ = {model, std::move(loader), std::move(served)};
}

ModelSwitch::Lease ModelSwitch::lease(const std::optional<NamedFile>& wanted,
                                      const std::stop_token& hang_up) {
  return await({.what = wanted ? Wish::For::Model : Wish::For::AnyModel,
                .file = wanted.value_or(NamedFile{}),
                .hang_up = hang_up});
}

ModelSwitch::Lease ModelSwitch::load(const NamedFile& wanted) {
  return await({.what = Wish::For::Model, .file = wanted, .is_command = true});
}

void ModelSwitch::unload() {
  await({.what = Wish::For::NoModel, .is_command = true});
}

ModelSwitch::Lease ModelSwitch::peek() {
  const Lock lock(mutex_);
  return new_lease();
}

std::optional<ModelSwitch::Change> ModelSwitch::change() const {
  const Lock lock(mutex_);
  return change_;
}

bool ModelSwitch::needs(const std::filesystem::path& file) const {
  const Lock lock(mutex_);
  const auto wants_it = [&](const Wish* wish) { return is_same_model(wish->file.path, file); };
  return (loaded_ && is_same_model(loaded_->file.path, file)) ||
         (change_ && is_same_model(leaving_, file)) || std::ranges::any_of(wishes_, wants_it);
}

void ModelSwitch::begin_to_stop() {
  const Lock lock(mutex_);
  stopping_ = true;
  changed_.notify_all();
}

void ModelSwitch::throw_if_stopping() const {
  if (stopping_) throw Refusal(503, "the server is stopping; try again later");
}

void ModelSwitch::stop() {
  begin_to_stop();
  Lock lock(mutex_);
  changed_.wait(lock, [&] { return !change_; });
  const Lease last = new_lease();
  lock.unlock();
  if (last) last->drain();
}

ModelSwitch::Lease ModelSwitch::new_lease() {
  if (!loaded_) return nullptr;
  struct Holder {
    ModelSwitch* owner = nullptr;
    ~Holder() {
      if (owner == nullptr) return;
      const Lock lock(owner->mutex_);
      if (--owner->leases_ == 0) owner->changed_.notify_all();
    }
  };
  const auto holder = std::make_shared<Holder>();
  holder->owner = this;
  ++leases_;
  return {holder, loaded_->model.get()};
}

ModelSwitch::Lease ModelSwitch::await(const Wish& wish) {
  Lock lock(mutex_);
  wishes_.push_back(&wish);
  const auto leave = [&] {
    wishes_.remove(&wish);
    changed_.notify_all();
  };
  try {
    await_in_line(lock, wish);
  } catch (...) {
    leave();
    throw;
  }
  leave();
  return new_lease();
}

void ModelSwitch::await_in_line(Lock& lock, const Wish& wish) {
  const auto has_failed = [&] {
    const auto failure = failures_.find(wish.file.name);
    return !wish.is_command && failure != failures_.end() &&
           Clock::now() < failure->second.at + pace_.grudge;
  };
  const auto has_no_hope = [&] {
    return wish.what == Wish::For::AnyModel && !loaded_ && !change_ &&
           std::ranges::count(wishes_, Wish::For::Model, &Wish::what) == 0;
  };
  const auto is_early = [&] { return !wish.is_command && loaded_ && Clock::now() < next_switch_; };
  const auto may_change = [&] { return is_next(wish) && !is_early(); };
  const auto has_news = [&] {
    return stopping_ || is_granted(wish) || has_failed() || has_no_hope() || may_change();
  };
  while (stopping_ || !is_granted(wish)) {
    throw_if_given_up(wish.hang_up);
    if (has_failed()) {
      const Failure& failure = failures_.at(wish.file.name);
      throw Refusal(failure.status, failure.message);
    }
    if (has_no_hope()) {
      throw Refusal(503,
                    "no model is loaded; name an installed one in the request, or choose one on "
                    "this server's page");
    }
    if (may_change()) {
      change_for(lock, wish);
    } else if (is_early()) {
      changed_.wait_until(lock, wish.hang_up, Clock::time_point(next_switch_), has_news);
    } else {
      changed_.wait(lock, wish.hang_up, [&] { return has_news() || is_early(); });
    }
  }
}

bool ModelSwitch::is_granted(const Wish& wish) const {
  if (wish.what == Wish::For::NoModel) return !loaded_ && !change_;
  if (!loaded_ || (change_ && change_->phase != Change::Phase::Checking)) return false;
  return wish.what == Wish::For::AnyModel || (wish.file.name == loaded_->file.name &&
                                              is_same_model(wish.file.path, loaded_->file.path));
}

// All who have waited for the model that is there get it before it can go again.
bool ModelSwitch::is_next(const Wish& wish) const {
  if (change_ || std::ranges::any_of(wishes_, [&](const Wish* any) { return is_granted(*any); }))
    return false;
  auto next = std::ranges::find_if(wishes_, &Wish::is_command);
  if (next == wishes_.end()) next = std::ranges::find(wishes_, Wish::For::Model, &Wish::what);
  return next != wishes_.end() && *next == &wish;
}

void ModelSwitch::change_for(Lock& lock, const Wish& wish) {
  struct Ending {
    ModelSwitch& owner;
    ~Ending() {
      owner.change_.reset();
      owner.changed_.notify_all();
    }
  };
  change_ = {wish.file.name};
  leaving_ = loaded_ ? loaded_->file.path : "";
  const Ending ending{*this};
  const Loader loader = wish.what == Wish::For::Model ? checked(lock, wish.file) : Loader{};
  std::optional<Loaded> earlier = drain_and_unload(lock, wish.hang_up);
  if (!loader) return;

  const Clock::time_point start = Clock::now();
  change_->phase = Change::Phase::Loading;
  std::optional<std::string> problem = try_to_load(lock, {wish.file, loader});
  if (problem && earlier && !stopping_) {
    const std::string name = printable(earlier->file.name, 200);
    change_ = {earlier->file.name, Change::Phase::Restoring};
    const std::optional<std::string> worse = try_to_load(lock, std::move(*earlier));
    *problem += worse ? fmt::format(". Nor could {} be loaded again: {}", name, *worse)
                      : fmt::format(". {} is loaded again", name);
  }
  if (!wish.is_command && earlier) {
    const Clock::time_point now = Clock::now();
    const Clock::duration turn =
        std::max<Clock::duration>(pace_.share * (now - start), pace_.least_turn);
    next_switch_ = std::max(turns_end_, now);
    turns_end_ = next_switch_ + turn;
  }
  throw_if_stopping();
  if (problem) refuse(wish.file, 500, *problem);
  failures_.erase(wish.file.name);
}

Loader ModelSwitch::checked(Lock& lock, const NamedFile& file) {
  try {
    const Unlocked unlocked(lock);
    return open_(file);
  } catch (const Error& error) {
    refuse(file, 400, naming_model(error.what(), file.path, file.name));
  }
}

std::optional<ModelSwitch::Loaded> ModelSwitch::drain_and_unload(Lock& lock,
                                                                 const std::stop_token& hang_up) {
  change_->phase = Change::Phase::Draining;
  changed_.wait(lock, hang_up, [&] { return leases_ == 0 || stopping_; });
  throw_if_given_up(hang_up);
  std::optional<Loaded> earlier = std::exchange(loaded_, std::nullopt);
  if (!earlier) return earlier;
  const Unlocked unlocked(lock);
  earlier->model->drain();
  earlier->model.reset();
  notes_.note(fmt::format("unloaded {}", printable(earlier->file.name, 200)));
  return earlier;
}

std::optional<std::string> ModelSwitch::try_to_load(Lock& lock, Loaded loaded) {
  try {
    const Unlocked unlocked(lock);
    notes_.note(fmt::format("loading {}", printable(loaded.file.name, 200)));
    Watcher watcher(*this);
    loaded.model = loaded.loader(watcher);
  } catch (const std::exception& error) {
    return naming_model(error.what(), loaded.file.path, loaded.file.name);
  }
  loaded_ = std::move(loaded);
  return std::nullopt;
}

void ModelSwitch::refuse(const NamedFile& file, int status, const std::string& message) {
  const std::string said =
      fmt::format("{} cannot be loaded: {}", printable(file.name, 200), message);
  failures_[file.name] = {said, status, Clock::now()};
  notes_.note(said);
  throw Refusal(status, said);
}

void ModelSwitch::throw_if_given_up(const std::stop_token& hang_up) const {
  throw_if_stopping();
  if (hang_up.stop_requested()) throw HungUp();
}

}  // namespace hearth::server

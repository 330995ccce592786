#include "tiers/read_ahead.h"

#include <algorithm>
#include <utility>

namespace hearth::tiers {

ReadAhead::ReadAhead(Device& device, DiskCache& cache, int used, int step_rows)
    : device_(device),
      cache_(cache),
      routes_(cache.layers().size()),
      guessed_experts_(device, static_cast<size_t>(step_rows) * used),
      guessed_weights_(device, static_cast<size_t>(step_rows) * used),
      votes_(cache.layers()[0].count()) {}

void ReadAhead::guess(int place, const Rows& input,
                      const std::function<bool(int)>& held_elsewhere) {
  guesses_ = 0;
  std::optional<Route> route = routes_[place];
  if (!route) return;
  const int depth = lookahead(input.count).next_depth();
  if (depth == 0) return;

  route->in = input;
  route->routing = {route->routing.used, guessed_experts_, guessed_weights_};
  route->shared_gate = nullptr;
  device_.run(*route);
  picks_.resize(static_cast<size_t>(input.count) * route->routing.used);
  weights_.resize(picks_.size());
  device_.download(guessed_experts_, picks_);
  device_.download(guessed_weights_, weights_);
  device_.wait();

  std::ranges::fill(votes_, 0.0F);
  // A weight that is NaN would leave the votes without an order.
  for (size_t i = 0; i < picks_.size(); ++i) votes_[picks_[i]] += weights_[i] > 0 ? weights_[i] : 0;
  ranked_.clear();
  for (int expert = 0; expert < std::ssize(votes_); ++expert) {
    if (votes_[expert] > 0 && !(held_elsewhere && held_elsewhere(expert)))
      ranked_.push_back(expert);
  }
  std::ranges::sort(ranked_, std::greater(), [&](int32_t expert) { return votes_[expert]; });
  guesses_ = cache_.read_ahead(place, ranked_, depth);
}

void ReadAhead::learn_from(int place, const Route& route, const std::function<void()>& serve) {
  routes_[place] = route;
  const int unfinished = cache_.reads_under_way();
  const uint64_t right_before = cache_.traffic().read_ahead;
  serve();
  lookahead(route.in.count)
      .learn(std::exchange(guesses_, 0), unfinished,
             static_cast<int>(cache_.traffic().read_ahead - right_before));
}

}  // namespace hearth::tiers

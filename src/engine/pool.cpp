#include "engine/pool.h"

#include <stdexcept>

namespace hearth {

Pool::Hold::Hold(const Hold& other) : pool_(other.pool_), number_(other.number_) {
  if (pool_ != nullptr) ++pool_->holders_[number_];
}

Pool::Hold& Pool::Hold::operator=(Hold other) noexcept {
  std::swap(pool_, other.pool_);
  std::swap(number_, other.number_);
  return *this;
}

Pool::Hold::~Hold() {
  if (pool_ != nullptr && --pool_->holders_[number_] == 0) pool_->returned_.push_back(number_);
}

Pool::Pool(int limit) : limit_(limit) {
  holders_.reserve(limit);
  returned_.reserve(limit);
}

Pool::Hold Pool::take() {
  if (exhausted()) throw std::logic_error("a pool of the engine's state has run out");
  if (returned_.empty()) {
    holders_.push_back(1);
    try {
      if (on_growth) on_growth();
    } catch (...) {
      holders_.pop_back();  // it has no memory
      throw;
    }
    return {*this, ever_used() - 1};
  }
  const int number = returned_.back();
  returned_.pop_back();
  holders_[number] = 1;
  return {*this, number};
}

}  // namespace hearth

#include "engine/sequence.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "compute/operations.h"

namespace hearth {

int NumberPool::take() {
  if (returned_.empty()) return next_++;
  const int number = returned_.back();
  returned_.pop_back();
  return number;
}

Sequence::Sequence(NumberPool& tables, NumberPool& pages)
    : tables_(tables), free_pages_(pages), table_(tables.take()) {}

Sequence::~Sequence() {
  rewind(0);
  tables_.give_back(table_);
}

int Sequence::rewind(int length) {
  tokens_.resize(std::clamp(length, 0, this->length()));
  for (; pages_.size() > divide_up(tokens_.size(), page_tokens); pages_.pop_back()) {
    free_pages_.give_back(pages_.back());
  }
  return this->length();
}

}  // namespace hearth

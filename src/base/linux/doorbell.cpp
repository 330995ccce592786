#include "base/doorbell.h"

namespace hearth {

Doorbell::Doorbell() {
  ::sem_init(&rings_, 0, 0);
}

void Doorbell::ring() {
  ::sem_post(&rings_);
}

void Doorbell::wait() {
  ::sem_wait(&rings_);
}

}  // namespace hearth

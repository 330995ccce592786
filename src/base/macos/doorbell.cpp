#include "base/doorbell.h"

#include <mach/mach.h>

namespace hearth {

Doorbell::Doorbell() {
  ::semaphore_create(mach_task_self(), &rings_, SYNC_POLICY_FIFO, 0);
}

void Doorbell::ring() {
  ::semaphore_signal(rings_);
}

void Doorbell::wait() {
  ::semaphore_wait(rings_);
}

}  // namespace hearth

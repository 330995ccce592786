#pragma once

#ifdef __APPLE__
#include <mach/mach_types.h>
#else
#include <semaphore.h>
#endif

namespace hearth {

/// Wakes a sleeping thread, in a way that is safe inside a signal handler.
class Doorbell {
 public:
  Doorbell();
  Doorbell(const Doorbell&) = delete;
  Doorbell& operator=(const Doorbell&) = delete;

  void ring();
  /// Returns at once for a ring that nobody has waited for yet. It may also return without one.
  void wait();

 private:
#ifdef __APPLE__
  semaphore_t rings_;  // sem_init compiles there, but always fails
#else
  sem_t rings_;
#endif
};

}  // namespace hearth

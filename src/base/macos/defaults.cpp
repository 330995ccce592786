#include <dlfcn.h>
#include <pthread.h>
#include <sys/resource.h>

#include <algorithm>

// Two of this system's defaults are far below Linux's, by which the program's limits are set.

namespace hearth {
namespace {

/// A shell starts programs with room for 256, which is fewer than a server's connections.
[[gnu::constructor]] void allow_more_open_files() {
  constexpr rlim_t wanted = 4096;
  rlimit limit{};
  if (::getrlimit(RLIMIT_NOFILE, &limit) != 0 || limit.rlim_cur >= wanted) return;
  limit.rlim_cur = std::min(wanted, limit.rlim_max);
  ::setrlimit(RLIMIT_NOFILE, &limit);
}

}  // namespace
}  // namespace hearth

/// A new thread has 512 KiB of stack, and the depths allowed to templates and schemas assume 8 MiB.
/// std::thread takes no size, but its call is compiled into this program, and so comes here. Other
/// libraries stay bound to the system's function.
extern "C" int pthread_create(pthread_t* thread, const pthread_attr_t* attributes,
                              void* (*start)(void*), void* argument) {
  static auto* const create =
      reinterpret_cast<decltype(&pthread_create)>(::dlsym(RTLD_NEXT, "pthread_create"));
  if (attributes != nullptr) return create(thread, attributes, start, argument);
  pthread_attr_t roomy;
  ::pthread_attr_init(&roomy);
  ::pthread_attr_setstacksize(&roomy, size_t{8} << 20);
  const int status = create(thread, &roomy, start, argument);
  ::pthread_attr_destroy(&roomy);
  return status;
}

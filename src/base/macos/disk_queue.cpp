#include "base/disk_transfer.h"

namespace hearth::disk {

// The system's own asynchronous reads are made by threads too, and it allows a process only 16.
std::unique_ptr<DiskReader> open_queued_reader(Sources& /*sources*/, Progress& /*progress*/) {
  return nullptr;
}

}  // namespace hearth::disk

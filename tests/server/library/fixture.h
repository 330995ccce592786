#pragma once

#include "hub/fixture.h"
#include "server/refusal.h"
#include "support/tiny_model.h"

namespace hearth::test {

/// The status of the Refusal that it throws, or 200.
inline int refusal_status(const std::function<void()>& call) {
  try {
    call();
  } catch (const server::Refusal& refusal) {
    return refusal.status;
  }
  return 200;
}

/// A tiny model, to be published.
inline MockHub::Files files_of(const TinyModel& model) {
  const TempDir dir;
  const fs::path folder = model.write(dir.path() / "model");
  MockHub::Files files;
  for (const std::string& name : hub::files_under(folder))
    files[name] = read_file(folder / name, 10'000'000);
  return files;
}

}  // namespace hearth::test

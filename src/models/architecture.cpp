#include "models/architecture.h"

#include "models/family.h"
#include "models/manifest_builder.h"

namespace hearth {

void Pass::run(const Operation& operation) const {
  if (rows() > 0) device.run(operation);
}

void Pass::done_mixing() {
  if (layer + 1 < manifest.layers || kept.count == rows()) return;
  const Rows all = x;
  x = kept;
  run(Gather{all, output_rows, kept});
}

Model::Model(Checkpoint source) : checkpoint(std::move(source)) {
  const Family& family = family_of(checkpoint);
  ManifestBuilder builder(checkpoint, family, manifest);
  architecture = family.build(builder);
  builder.check_all_used();
}

}  // namespace hearth

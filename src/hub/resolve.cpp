#include "hub/resolve.h"

#include "base/file.h"
#include "base/strings.h"

namespace hearth::hub {

fs::path resolve(const std::string& model, Need /*need*/, Progress& /*progress*/) {
  if (!fs::exists(model)) fail("{}: no such file or folder; check the path", printable(model, 200));
  return model;
}

}  // namespace hearth::hub

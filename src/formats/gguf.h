#pragma once

#include <filesystem>
#include <vector>

#include "base/error.h"
#include "formats/metadata.h"
#include "formats/tensor.h"

namespace hearth {

struct Gguf {
  Metadata metadata;
  TensorTable tensors;
  std::vector<std::filesystem::path> files;  // several for a split model
};

/// A split model has all its parts but the last, which some publishers name in another way.
class MissingLastPart : public Error {
 public:
  MissingLastPart(const std::string& message, std::string its_architecture)
      : Error(message), architecture(std::move(its_architecture)) {}

  std::string architecture;
};

/// Reads and checks the header of a GGUF file. Given any part of a split model, it reads them all.
Gguf read_gguf(const std::filesystem::path& path);
/// Only this file, even if it is a part.
Gguf read_gguf_alone(const std::filesystem::path& path);

/// Of the start of such a file. Throws if what is there is wrong.
bool has_whole_gguf_header(const std::filesystem::path& path);

}  // namespace hearth

#pragma once

#include <string_view>

namespace hearth::server {

/// A file of the web page, which is part of the program.
struct PageAsset {
  std::string_view path, content_type, bytes;
};

/// "/" is web/index.html, "/assets/X" is web/X, and the libraries are under "/assets/lib/".
const PageAsset* find_page_asset(std::string_view url_path);

}  // namespace hearth::server

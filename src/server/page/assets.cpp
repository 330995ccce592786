#include "server/page/assets.h"

#include <cstdint>
#include <utility>

#ifdef __APPLE__
#define HEARTH_CONSTANTS "__TEXT,__const"
#else
#define HEARTH_CONSTANTS ".rodata"
#endif

// cmake/Page.cmake writes the list, with one HEARTH_PAGE_FILE for each file. The names are given
// outright since Mach-O would add an underscore, and the size since it may move a symbol at an end.
// clang-format off
#define HEARTH_PAGE_FILE(index, url, file)                                      \
  __asm__(".pushsection " HEARTH_CONSTANTS "\n"                                 \
          ".balign 4\n"                                                         \
          "hearth_page_size_" #index ": .long 2f - 1f\n"                        \
          "hearth_page_bytes_" #index ":\n"                                     \
          "1: .incbin \"" file "\"\n"                                           \
          "2: .byte 0\n"                                                        \
          ".popsection");                                                       \
  extern const uint32_t page_size_##index __asm__("hearth_page_size_" #index);  \
  extern const char page_bytes_##index[] __asm__("hearth_page_bytes_" #index);
// clang-format on
#pragma GCC visibility push(hidden)
#include <page_files.inc>
#pragma GCC visibility pop
#undef HEARTH_PAGE_FILE

namespace hearth::server {
namespace {

std::string_view content_type_of(std::string_view file) {
  constexpr std::pair<std::string_view, std::string_view> types[] = {
      {".html", "text/html; charset=utf-8"},
      {".js", "text/javascript; charset=utf-8"},
      {".css", "text/css; charset=utf-8"},
      {".svg", "image/svg+xml"},
      {".png", "image/png"},
      {".woff2", "font/woff2"}};
  for (const auto& [suffix, type] : types) {
    if (file.ends_with(suffix)) return type;
  }
  return "text/plain; charset=utf-8";
}

}  // namespace

const PageAsset* find_page_asset(std::string_view url_path) {
  static const PageAsset assets[] = {
#define HEARTH_PAGE_FILE(index, url, file) \
  {url, content_type_of(file), {page_bytes_##index, page_size_##index}},
#include <page_files.inc>
  };
  for (const PageAsset& asset : assets) {
    if (asset.path == url_path) return &asset;
  }
  return nullptr;
}

}  // namespace hearth::server

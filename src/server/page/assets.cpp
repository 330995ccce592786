#include "server/page/assets.h"

#include <utility>

#ifdef __APPLE__
#define HEARTH_CONSTANTS "__TEXT,__const"
#else
#define HEARTH_CONSTANTS ".rodata"
#endif

// cmake/Page.cmake writes the list, with one HEARTH_PAGE_FILE for each file. Giving the symbols'
// names outright keeps Mach-O from putting an underscore before them.
// clang-format off
#define HEARTH_PAGE_FILE(index, url, file)                                      \
  __asm__(".pushsection " HEARTH_CONSTANTS "\n"                                 \
          "hearth_page_begin_" #index ":\n"                                     \
          ".incbin \"" file "\"\n"                                              \
          "hearth_page_end_" #index ":\n"                                       \
          ".byte 0\n"                                                           \
          ".popsection");                                                       \
  [[gnu::visibility("hidden")]] extern const char                               \
      page_begin_##index[] __asm__("hearth_page_begin_" #index),                \
      page_end_##index[] __asm__("hearth_page_end_" #index);
// clang-format on
#include <page_files.inc>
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
  {url, content_type_of(file), {+page_begin_##index, +page_end_##index}},
#include <page_files.inc>
  };
  for (const PageAsset& asset : assets) {
    if (asset.path == url_path) return &asset;
  }
  return nullptr;
}

}  // namespace hearth::server

# Writes `table`, the source of module_shaders(), from the SPIR-V files in `binaries`.

set(arrays "")
set(rows "")
set(index 0)
foreach(binary IN LISTS binaries)
  cmake_path(GET binary STEM LAST_ONLY name)
  file(READ ${binary} hex HEX)
  string(REGEX REPLACE "(..)(..)(..)(..)" "0x\\4\\3\\2\\1," words "${hex}")
  string(APPEND arrays "const uint32_t code_${index}[] = {${words}};\n")
  string(APPEND rows "    {\"${name}\", code_${index}},\n")
  math(EXPR index "${index} + 1")
endforeach()

file(WRITE ${table} "#include \"compute/vulkan/runtime/shaders.h\"

namespace hearth::vulkan {
namespace {
${arrays}
const Shader shaders[] = {
${rows}};
}  // namespace

std::span<const Shader> module_shaders() { return shaders; }
bool has_matrix_shaders() { return ${has_matrices}; }
}  // namespace hearth::vulkan
")

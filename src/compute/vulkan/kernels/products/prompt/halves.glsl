#ifndef HEARTH_VULKAN_PROMPT_HALVES_GLSL
#define HEARTH_VULKAN_PROMPT_HALVES_GLSL

// Weights as float16.

#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require

// RoundingModeRTE for 16 bits. Without it a driver may round towards zero, which shrinks every sum.
spirv_execution_mode(capabilities = [4467], 4462, 16);

uvec4 half_chunk(vec4 front, vec4 back) {
  return uvec4(packFloat2x16(f16vec2(front.xy)), packFloat2x16(f16vec2(front.zw)),
               packFloat2x16(f16vec2(back.xy)), packFloat2x16(f16vec2(back.zw)));
}

#endif

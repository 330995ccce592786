#ifndef HEARTH_VULKAN_BYTES_GLSL
#define HEARTH_VULKAN_BYTES_GLSL

// Loads of bytes that no kernel writes, at the alignment that files give them, and work on the four
// bytes of a word at once.

#define CONSTANT_VIEW(Name, Item, bytes)                                                           \
  layout(buffer_reference, scalar, buffer_reference_align = bytes) restrict readonly buffer Name { \
    Item at[];                                                                                     \
  }

CONSTANT_VIEW(ConstantBytes, uint8_t, 1);
CONSTANT_VIEW(ConstantShorts, uint16_t, 2);
CONSTANT_VIEW(ConstantWords, uint, 4);
CONSTANT_VIEW(ConstantWords2, uvec2, 8);
CONSTANT_VIEW(ConstantWords4, uvec4, 16);
CONSTANT_VIEW(ConstantFloats4, vec4, 16);

const uint each_byte = 0x01010101u;

uint byte_at(Address start, uint offset) {
  return uint(ConstantBytes(start).at[offset]);
}

uint short_at(Address start, uint offset) {
  return uint(ConstantShorts(start).at[offset / 2]);
}

/// From two-byte alignment.
uint word_at(Address start, uint offset) {
  return short_at(start, offset) | short_at(start, offset + 2) << 16;
}

/// Sixteen bytes at any address, as the two aligned loads that hold them.
struct Window {
  uvec4 first, second;
  uint lead;
};

/// The sixteen bytes that come after `index` others.
Window window_at(Address start, uint index) {
  ConstantWords4 lines = ConstantWords4(start & ~15ul);
  return Window(lines.at[index], lines.at[index + 1], uint(start) & 15);
}

Window aligned_window_at(Address start, uint index) {
  return Window(ConstantWords4(start).at[index], uvec4(0), 0);
}

uint straddle(uint low, uint high, uint bits) {
  return uint(packUint2x32(uvec2(low, high)) >> bits);
}

uvec4 contents(Window window) {
  const bool skips_two = (window.lead & 8) != 0, skips_one = (window.lead & 4) != 0;
  const uvec4 front = skips_two ? uvec4(window.first.zw, window.second.xy) : window.first;
  const uvec2 back = skips_two ? window.second.zw : window.second.xy;
  const uvec4 words = skips_one ? uvec4(front.yzw, back.x) : front;
  const uint last = skips_one ? back.y : back.x, bits = (window.lead & 3) * 8;
  return uvec4(straddle(words.x, words.y, bits), straddle(words.y, words.z, bits),
               straddle(words.z, words.w, bits), straddle(words.w, last, bits));
}

float from_half(uint bits) {
  return unpackHalf2x16(bits).x;
}

/// In each byte, the bits from `shift` up that lie under `mask`.
uvec4 field(uvec4 bytes, uint shift, uint mask) {
  return bytes >> shift & mask * each_byte;
}

/// The four low bits, as four bytes of 0 or 1.
uint bits_to_bytes(uint bits) {
  return (bits & 15) * 0x00204081u & each_byte;
}

/// A byte put under an exponent becomes a float without the slow conversion unit.
vec4 bytes_to_floats(uint word, float zero) {
  const uvec2 halves = uvec2(word, word >> 16);
  const uvec4 bits = halves.xxyy & uvec2(0xFF, 0xFF00).xyxy | uvec2(0x4B000000, 0x47000000).xyxy;
  precise vec4 floats = uintBitsToFloat(bits) - (vec2(1 << 23, 1 << 15).xyxy + zero);
  return floats;
}

#endif

#ifndef HEARTH_AMICA_COMPENSATED_GLSL
#define HEARTH_AMICA_COMPENSATED_GLSL

// A compensated sum is a vec2: the sum, and what rounding has left out of it.

/// Knuth's sum of two. Without `precise`, a driver would find that nothing is ever lost.
vec2 plus(vec2 total, float x) {
  precise float next = total.x + x;
  precise float taken = next - total.x;
  precise float lost = total.y + ((total.x - (next - taken)) + (x - taken));
  return vec2(next, lost);
}

vec2 plus(vec2 total, vec2 other) {
  precise vec2 both = plus(total, other.x);
  both.y += other.y;
  return both;
}

#endif

// Keeps the key off the screen, for those who share or record it.

export const MASK = "••••••••••••";

/**
 * Hides the key where it is a quoted value or follows "Bearer", in a shell's quoting or JSON's.
 * Elsewhere the same letters are not the key, and to hide them would give it away.
 * @param {string} settings
 * @param {string} key
 */
export function maskKey(settings, key) {
  if (!key) return settings;
  const quoted = [`'${key.replaceAll("'", "'\\''")}'`, JSON.stringify(key)];
  return quoted.reduce((text, value) => {
    const quote = value[0];
    return text
      .replaceAll(value, `${quote}${MASK}${quote}`)
      .replaceAll(`Bearer ${value.slice(1)}`, `Bearer ${MASK}${quote}`);
  }, settings);
}

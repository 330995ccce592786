// markdown-it, with the syntax that models write beyond CommonMark. Raw HTML stays text.

/**
 * The part of markdown-it's token that is the same in its versions 8 to 14.
 * @typedef {object} Token
 * @property {string} type
 * @property {string} tag
 * @property {number} nesting 1 opens and -1 closes
 * @property {string} content
 * @property {string} info
 * @property {boolean} hidden
 * @property {Token[] | null} children
 * @property {(name: string) => string | null} attrGet
 */

const LONGEST_FORMULA = 4000;
const DISPLAY_DELIMITERS = [
  ["$$", "$$"],
  ["\\[", "\\]"],
];
const DELIMITERS = [...DISPLAY_DELIMITERS, ["\\(", "\\)"]];

// As in Pandoc, the dollars must hug their formula, so "$5 and $10" and "$A/$B" are text.
const HUGGED_DOLLARS = /^\$(?!\s)((?:\\[^]|[^\\$`])+)(?<!\s)\$(?!\w)/;
const SPACED_DOLLARS = /^\$ ((?=[^$]*[\\^=])[^$`\n]+) \$(?!\w)/;

const markdown = /** @type {any} */ (globalThis).markdownit({ html: false, linkify: true });
// Otherwise main.py is a site in Paraguay.
markdown.linkify.set({ fuzzyLink: false, fuzzyEmail: false });
markdown.inline.ruler.before("escape", "maths", readInlineMaths);
markdown.inline.ruler.before("escape", "br", readBreakTag);
markdown.block.ruler.before("fence", "maths", readMathsBlock, {
  alt: ["paragraph", "reference", "blockquote", "list"],
});

/**
 * Leaves the `inline` tokens unparsed.
 * @param {string} text
 * @returns {{tokens: Token[], references: object}}
 */
export function parseBlocks(text) {
  const parsed = { tokens: [], references: {} };
  markdown.block.parse(text.replace(/\r\n?/g, "\n"), markdown, parsed, parsed.tokens);
  return parsed;
}

/**
 * @param {string} text
 * @param {object} references
 * @returns {Token[]}
 */
export function parseInline(text, references) {
  return markdown.parseInline(text, { references })[0]?.children ?? [];
}

/**
 * @param {any} state
 * @param {boolean} onlyAsking
 */
function readInlineMaths(state, onlyAsking) {
  if (!"$\\".includes(state.src[state.pos])) return false;
  const ahead = state.src.slice(state.pos, Math.min(state.posMax, state.pos + LONGEST_FORMULA));
  const [opener, closer] = DELIMITERS.find(([start]) => ahead.startsWith(start)) ?? ["$", "$"];
  const source =
    opener === "$"
      ? (HUGGED_DOLLARS.exec(ahead) ?? SPACED_DOLLARS.exec(ahead))?.[0].slice(1, -1)
      : ahead.slice(opener.length, Math.max(0, ahead.indexOf(closer, opener.length)));
  if (!source?.trim()) return false;
  if (!onlyAsking) {
    const isDisplayed = DISPLAY_DELIMITERS.some(([start]) => start === opener);
    state.push(isDisplayed ? "maths_display" : "maths", "", 0).content = source;
  }
  state.pos += opener.length + source.length + closer.length;
  return true;
}

/**
 * A formula on lines of its own, which may look like a list or a heading's underline.
 * @param {any} state
 * @param {number} first
 * @param {number} end
 * @param {boolean} onlyAsking
 */
function readMathsBlock(state, first, end, onlyAsking) {
  const startOf = (/** @type {number} */ line) => state.bMarks[line] + state.tShift[line];
  const pair = DISPLAY_DELIMITERS.find(([start]) => state.src.startsWith(start, startOf(first)));
  if (!pair) return false;
  const [opener, closer] = pair;
  const ahead = state.src.slice(startOf(first), startOf(first) + LONGEST_FORMULA);
  if (!ahead.includes(closer, opener.length)) return false;
  let text = "";
  for (let line = first; line < end; line++) {
    if (state.isEmpty(line)) return false;
    text += `${state.src.slice(startOf(line), state.eMarks[line])}\n`;
    const close = text.indexOf(closer, opener.length);
    if (close < 0) continue;
    if (text.slice(close + closer.length).trim()) return false;
    if (!onlyAsking) {
      state.push("maths_display", "", 0).content = text.slice(opener.length, close);
      state.line = line + 1;
    }
    return true;
  }
  return false;
}

/**
 * It is the only way to break a line in a table's cell.
 * @param {any} state
 * @param {boolean} onlyAsking
 */
function readBreakTag(state, onlyAsking) {
  if (state.src[state.pos] !== "<") return false;
  const tag = /^<br ?\/?>/i.exec(state.src.slice(state.pos, state.posMax))?.[0];
  if (!tag) return false;
  if (!onlyAsking) state.push("hardbreak", "br", 0);
  state.pos += tag.length;
  return true;
}

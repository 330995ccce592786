// Lines over time. The drawing stretches to its box, and its labels are ordinary text around it.

import { el, fill, setText, svg } from "../shared/dom.js";

/**
 * @typedef {object} Point
 * @property {number} x from 0 at the left edge to 1
 * @property {number | null} y from 0 at the bottom to 1, or null for a gap
 */

const SIZE = 1000;

/**
 * The stretches between gaps, as SVG's coordinates.
 * @param {Point[]} points
 */
function stretchesOf(points) {
  /** @type {[x: number, y: number][][]} */
  const stretches = [[]];
  for (const { x, y } of points) {
    if (y === null) stretches.push([]);
    else stretches.at(-1)?.push([Math.round(x * SIZE), Math.round((1 - y) * SIZE)]);
  }
  return stretches.filter((stretch) => stretch.length > 0);
}

/** @param {{colour: number, points: Point[]}} line */
function drawLine({ colour, points }) {
  const paths = { area: "", line: "", dots: "" };
  for (const stretch of stretchesOf(points)) {
    const path = `M${stretch.join("L")}`;
    if (stretch.length === 1) {
      paths.dots += `${path}h0`;
    } else {
      paths.line += path;
      paths.area += `${path}V${SIZE}H${stretch[0][0]}z`;
    }
  }
  const drawn = Object.entries(paths).map(([kind, d]) => d && svg("path", { class: kind, d }));
  return svg("g", { class: `series-${colour}` }, drawn);
}

/** @param {(x: number | null) => void} point told where the pointer is, as it moves and leaves */
export function createPlot(point) {
  const drawing = svg("svg", { viewBox: `0 0 ${SIZE} ${SIZE}`, preserveAspectRatio: "none" });
  const cursor = el("div", { class: "plot-cursor", hidden: true });
  const [top, middle, span] = [el("span"), el("span"), el("span")];
  const onpointermove = (/** @type {PointerEvent} */ event) => {
    const { left, width } = field.getBoundingClientRect();
    point((event.clientX - left) / width);
  };
  const field = el(
    "div",
    { class: "plot-field", onpointermove, onpointerleave: () => point(null) },
    drawing,
    cursor,
  );
  const element = el(
    "div",
    { class: "plot", role: "img" },
    field,
    el("div", { class: "plot-values" }, top, middle, el("span", {}, "0")),
    el("div", { class: "plot-times" }, span, el("span", {}, "now")),
  );

  return {
    element,
    /**
     * @param {{colour: number, points: Point[]}[]} lines the first lies on top
     * @param {{top: string, middle: string, span: string, summary: string}} words
     * @param {number | null} cursorAt
     */
    draw(lines, words, cursorAt) {
      fill(drawing, lines.map(drawLine).reverse());
      setText(top, words.top);
      setText(middle, words.middle);
      setText(span, words.span);
      element.ariaLabel = words.summary;
      cursor.hidden = cursorAt === null;
      cursor.style.left = `${(cursorAt ?? 0) * 100}%`;
    },
  };
}

// The Monitor view: what the engine has been doing, for this page and for every other client.

import { el, setText } from "../shared/dom.js";
import { formatDuration } from "../shared/format.js";
import { icon } from "../shared/icons.js";
import { segmented } from "../shared/segmented.js";
import { latestStatus, subscribe } from "../shared/status.js";
import { clock, KEPT_SECONDS, samples } from "./history.js";
import { MEASURES } from "./measures.js";
import { createPanel } from "./panel.js";

/** @type {[string, number][]} */
const SPANS = [60, 300, KEPT_SECONDS].map((seconds) => [`${seconds / 60} min`, seconds]);

export function createView() {
  let span = SPANS[0][1];
  /** @type {number | null} where the pointer is in a plot, from 0 to 1 */
  let pointer = null;
  let now = clock();
  let unsubscribe = () => {};

  const summary = el("p", { class: "muted" });
  const spans = segmented("Time shown", SPANS, span, (chosen) => {
    span = chosen;
    draw();
  });
  const panels = MEASURES.map((measure) =>
    createPanel(measure, (x) => {
      pointer = x;
      draw();
    }),
  );
  const grid = el(
    "div",
    { class: "panels" },
    panels.map((panel) => panel.element),
  );
  const empty = el(
    "div",
    { class: "card empty" },
    icon("monitor"),
    el("h2", {}, "Nothing to watch yet"),
    el("p", {}, "Once a model is loaded, its speed, queue and memory are plotted here."),
    el("a", { class: "button primary", href: "#/models" }, "Choose a model"),
  );
  const element = el(
    "div",
    { class: "page monitor" },
    el("header", {}, el("div", {}, el("h1", {}, "Monitor"), summary), spans),
    empty,
    grid,
  );

  /** @param {import("./history.js").Sample[]} inView */
  function pointedAt(inView) {
    if (pointer === null) return undefined;
    const at = now - (1 - pointer) * span;
    return inView.find((sample) => sample.at >= at - 0.5) ?? inView.at(-1);
  }

  function draw() {
    const status = latestStatus();
    const hasPlots = samples.some((sample) => sample.status.model);
    grid.hidden = spans.hidden = !hasPlots;
    empty.hidden = hasPlots || !status;
    if (!status) return;
    const { model, version, seconds } = status;
    const serving = model ? `${model.name} on ${model.devices}` : "No model is loaded";
    setText(summary, `${serving} · Hearth ${version}, up for ${formatDuration(seconds)}`);
    const inView = samples.filter(({ at }) => at >= now - span);
    const frame = { samples: inView, status, now, span, pointed: pointedAt(inView) };
    for (const panel of panels) panel.update(frame);
  }

  return {
    element,
    show() {
      unsubscribe = subscribe(() => {
        now = clock();
        draw();
      });
    },
    hide() {
      pointer = null;
      unsubscribe();
    },
  };
}

// One measure: its values in words, and its plot.

import { el, setText } from "../shared/dom.js";
import { formatDuration } from "../shared/format.js";
import { createPlot } from "./plot.js";

/**
 * @typedef {import("./history.js").Sample} Sample
 * @typedef {import("./measures.js").Series} Series
 *
 * @typedef {object} Frame what all panels show at one moment
 * @property {Sample[]} samples those in view
 * @property {import("../shared/status.js").Status} status
 * @property {number} now
 * @property {number} span in seconds
 * @property {Sample | undefined} pointed at by the pointer
 */

// Samples further apart than this have a silence between them: the server or the tab was away.
const SILENCE_SECONDS = 4;

/**
 * @param {Series} series
 * @param {Frame} frame
 * @param {number} top
 */
function pointsOf(series, { samples, now, span }, top) {
  return samples.flatMap((sample, index) => {
    const x = 1 - (now - sample.at) / span;
    const value = series.value(sample);
    const point = { x, y: value === null ? null : Math.min(value / top, 1) };
    return sample.at - samples[index - 1]?.at > SILENCE_SECONDS ? [{ x, y: null }, point] : [point];
  });
}

/**
 * @param {import("./measures.js").Measure} measure
 * @param {Series} series
 */
function createReading(measure, series) {
  const value = el("dd");
  const element = el(
    "div",
    { class: `series-${series.colour}` },
    el("dt", {}, series.label),
    value,
  );
  return {
    element,
    /**
     * An idle series keeps its last value, faded. Returns the age of what is shown.
     * @param {Frame} frame
     */
    update({ samples, status, now, pointed }) {
      element.hidden = series.applies?.(status) === false;
      const sample = pointed ?? samples.findLast((each) => series.value(each) !== null);
      const number = sample ? series.value(sample) : null;
      setText(
        value,
        sample && number !== null ? (series.text?.(sample) ?? measure.format(number)) : "Idle",
      );
      const age = sample && !element.hidden ? now - sample.at : Infinity;
      value.classList.toggle("muted", number === null || (!pointed && age > SILENCE_SECONDS));
      return age;
    },
  };
}

/**
 * @param {import("./measures.js").Measure} measure
 * @param {(x: number | null) => void} point
 */
export function createPanel(measure, point) {
  const readings = measure.series.map((series) => createReading(measure, series));
  const when = el("span", { class: "panel-when" });
  const note = el("p", { class: "panel-note" });
  const plot = createPlot(point);
  const element = el(
    "section",
    { class: "card panel", "aria-label": measure.title },
    el("header", {}, el("h2", {}, measure.title), when),
    el(
      "dl",
      { class: readings.length === 1 ? "single" : "several" },
      readings.map((each) => each.element),
    ),
    plot.element,
    note,
  );

  /** @param {Frame} frame */
  function update(frame) {
    const { samples, status, now, span, pointed } = frame;
    const age = Math.min(...readings.map((reading) => reading.update(frame)));
    const isPast = Number.isFinite(age) && (pointed ? age >= 1 : age > SILENCE_SECONDS);
    setText(when, isPast ? `${formatDuration(Math.round(age)).replace(".0", "")} ago` : "");
    setText(note, measure.note(status));

    const shown = measure.series.filter((series) => series.applies?.(status) !== false);
    const values = shown
      .flatMap((series) => samples.map(series.value))
      .filter((value) => value !== null);
    const peak = Math.max(0, ...values);
    const top = measure.top(peak, status);
    const period = `${span / 60} min`;
    element.classList.toggle("unused", shown.length === 0);
    plot.draw(
      shown.map((series) => ({ colour: series.colour, points: pointsOf(series, frame, top) })),
      {
        top: measure.tick(top),
        middle: measure.tick(top / 2),
        span: `${period} ago`,
        summary: `In the last ${period}: ${values.length ? `at most ${measure.format(peak)}` : "nothing"}`,
      },
      pointed && shown.length ? 1 - (now - pointed.at) / span : null,
    );
  }

  return { element, update };
}

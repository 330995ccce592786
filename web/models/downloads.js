// The downloads that are not finished.

import { progressBar } from "../shared/controls.js";
import { confirmAction } from "../shared/dialog.js";
import { el, setText } from "../shared/dom.js";
import { formatBytes, formatDuration, messageOf } from "../shared/format.js";
import { latestStatus } from "../shared/status.js";
import { pauseOrResume, reportFailure } from "./actions.js";
import { actionButton, namedRows, showText } from "./lasting.js";

/**
 * @typedef {import("../shared/status.js").Download} Download
 * @typedef {import("./library.js").Library} Library
 */

const RATE_SECONDS = 10;

/** Gives a function from a download to its bytes a second of late, which is 0 while unknown. */
function rateMeter() {
  /** @type {{at: number, done: number}[]} */
  let marks = [];
  return (/** @type {Download} */ { state, done, total }) => {
    const now = latestStatus()?.seconds ?? 0;
    marks = marks.filter(
      (mark) => mark.at <= now && mark.at > now - RATE_SECONDS && mark.done <= done,
    );
    if (state !== "running" || !total) marks = [];
    else if (marks.at(-1)?.at !== now) marks.push({ at: now, done });
    const seconds = now - (marks[0]?.at ?? now);
    return seconds > 0.5 ? (done - marks[0].done) / seconds : 0;
  };
}

/** @param {number} seconds */
function timeLeft(seconds) {
  if (seconds < 60) return `${Math.ceil(seconds)} s left`;
  return `${seconds < 3600 ? `${Math.round(seconds / 60)} min` : formatDuration(seconds)} left`;
}

/**
 * @param {Download} download
 * @param {number} rate
 */
function describe({ state, done, total }, rate) {
  const words = {
    queued: "Waiting for its turn",
    running: total ? "" : "Asking the hub…",
    paused: "Paused",
    failed: total ? "Stopped" : "",
    done: "",
  };
  return [
    words[state],
    total && `${formatBytes(done)} of ${formatBytes(total)}`,
    rate && `${formatBytes(rate)}/s · ${timeLeft((total - done) / rate)}`,
  ]
    .filter(Boolean)
    .join(" · ");
}

/**
 * @param {Library} library
 * @param {Download} download
 */
async function discard(library, { name, done }) {
  const question = {
    title: "Discard this download?",
    message: `The ${formatBytes(done)} of ${name} that arrived will be deleted.`,
    action: "Discard",
    danger: true,
  };
  if (!done || (await confirmAction(question))) await reportFailure(library.discard(name));
}

/** @param {Library} library */
function createRow(library) {
  const title = el("h3");
  const progress = el("p", { class: "facts numeric" });
  const problem = el("p", { class: "problem", role: "alert" });
  const bar = progressBar("Download");
  const [toggle, drop] = [actionButton(), actionButton()];
  const rateOf = rateMeter();
  const element = el(
    "li",
    { tabindex: -1 },
    el("div", { class: "row-text" }, title, bar.element, progress, problem),
    el("div", { class: "row-actions" }, drop.element, toggle.element),
  );

  /** @param {Download} download */
  function update(download) {
    const { name, state, done, total, error } = download;
    element.dataset.state = state;
    setText(title, name);
    showText(progress, describe(download, rateOf(download)));
    showText(problem, state === "failed" ? messageOf(error ?? "") : "");
    bar.element.hidden = state === "failed" && !total;
    bar.element.ariaLabel = `Download of ${name}`;
    bar.set(total ? done / total : state === "running" ? null : 0);
    toggle.set(pauseOrResume(library, download));
    drop.set({
      label: "Discard",
      about: name,
      kind: "quiet",
      run: () => discard(library, download),
    });
  }

  return { element, update };
}

/** @param {Library} library */
export function createDownloads(library) {
  const list = el("ul", { class: "card rows" });
  const element = el(
    "section",
    { class: "downloads", tabindex: -1 },
    el("h2", {}, "Downloads"),
    list,
  );
  const show = namedRows(list, () => createRow(library));

  function update() {
    const unfinished = latestStatus()?.downloads.filter(({ state }) => state !== "done") ?? [];
    element.hidden = unfinished.length === 0;
    show(unfinished);
  }

  return { element, update };
}

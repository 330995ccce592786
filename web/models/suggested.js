// Good models to start with, each with its forecast.

import { button, progressBar } from "../shared/controls.js";
import { el, setText } from "../shared/dom.js";
import { formatBytes } from "../shared/format.js";
import { icon } from "../shared/icons.js";
import { pauseOrResume, reportFailure, useModel } from "./actions.js";
import { COMFORTABLE, createVerdict } from "./forecasts.js";
import { actionButton, namedRows, showText } from "./lasting.js";

/**
 * @typedef {import("./forecasts.js").Forecasts} Forecasts
 * @typedef {import("./library.js").Library} Library
 * @typedef {import("./library.js").Suggested} Suggested
 */

/**
 * The largest that is comfortable to use. It waits for all forecasts, so that it does not wander.
 * @param {Suggested[]} smallestFirst
 * @param {Forecasts} forecasts
 */
function bestOf(smallestFirst, forecasts) {
  if (!smallestFirst.every(({ name }) => forecasts.of(name))) return undefined;
  return smallestFirst.findLast(({ name }) => {
    const plan = forecasts.of(name)?.plan;
    return plan?.fits && (plan.decode_tok_s ?? 0) >= COMFORTABLE;
  });
}

/**
 * @param {Library} library
 * @param {Forecasts} forecasts
 */
function createCard(library, forecasts) {
  const title = el("h3");
  const badge = el("span");
  const note = el("p", { class: "muted" });
  const size = el("span", { class: "facts numeric" });
  const verdict = createVerdict(forecasts);
  const bar = progressBar("Download");
  const action = actionButton();
  const element = el(
    "li",
    { class: "card", tabindex: -1 },
    el("div", { class: "row-title" }, title, badge),
    note,
    verdict.element,
    el("footer", {}, size, bar.element, action.element),
  );

  /** @param {Suggested} model */
  function update(model) {
    const { name } = model;
    const installed = library.installedAs(name);
    const download = library.unfinishedDownload(name);
    const isBest = model === bestOf(library.suggested, forecasts);
    title.title = name;
    setText(title, model.title);
    badge.className = `badge ${installed ? "good" : "accent"}`;
    showText(badge, installed ? "Installed" : isBest ? "Recommended" : "");
    setText(note, model.note);
    setText(size, formatBytes(forecasts.of(name)?.plan?.bytes || model.bytes));
    verdict.update(name);
    element.dataset.state = download?.state ?? "";
    bar.element.hidden = !download;
    bar.set(download?.total ? download.done / download.total : 0);

    const run = () => reportFailure(library.download(name));
    const kind = isBest ? "primary" : "";
    if (download) action.set(pauseOrResume(library, download));
    else if (installed) action.set(installed.problem ? null : useModel(library, installed.name));
    else action.set({ label: "Download", icon: "download", about: model.title, kind, run });
  }

  return { element, update };
}

/**
 * @param {Library} library
 * @param {Forecasts} forecasts
 */
export function createSuggested(library, forecasts) {
  const offline = el(
    "div",
    { class: "notice" },
    icon("info"),
    el(
      "span",
      {},
      "The hub cannot be reached, so nothing can be downloaded now. Installed models work without it.",
    ),
    button("Try again", () => forecasts.forgetFailures(), { kind: "small" }),
  );
  const list = el("ul", { class: "cards" });
  const element = el(
    "section",
    { class: "suggested", tabindex: -1 },
    el(
      "header",
      {},
      el("h2", {}, "Good ones to start with"),
      el("span", { class: "facts" }, "Larger models know more, and answer more slowly"),
    ),
    offline,
    list,
  );
  const show = namedRows(list, () => createCard(library, forecasts));

  function update() {
    element.hidden = library.suggested.length === 0;
    offline.hidden = !library.suggested.some(({ name }) => forecasts.of(name)?.offline);
    show(library.suggested);
  }

  return { element, update };
}

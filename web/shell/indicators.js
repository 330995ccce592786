// What every view shows of the server: its model, and whether it answers.

import { askForKey } from "../shared/api.js";
import { button, progressBar } from "../shared/controls.js";
import { el, setText } from "../shared/dom.js";
import { formatPercent, shortName } from "../shared/format.js";
import { icon } from "../shared/icons.js";
import { refreshStatus, subscribe } from "../shared/status.js";

const PHASES = {
  checking: "Checking",
  draining: "Finishing replies before",
  loading: "Loading",
  restoring: "Going back to",
};

/** @type {Partial<Record<import("../shared/status.js").Connection, string>>} */
const TROUBLES = {
  offline: "The server cannot be reached. Your work is kept here, and the page keeps trying.",
  starting: "The server is starting or stopping. The page keeps trying.",
  locked: "This server needs its API key.",
};

/** @param {import("../shared/status.js").Change} change */
export function describeChange({ name, phase, done, total }) {
  if (!name) return "Unloading";
  return `${PHASES[phase]} ${shortName(name)}${total ? ` · ${formatPercent(done / total)}` : ""}`;
}

export function createModelChip() {
  const label = el("span");
  const element = el("a", { class: "model-chip", href: "#/models" }, el("i"), label);
  subscribe((status, connection) => {
    const { model, change } = status ?? {};
    let [state, text] = ["none", "No model loaded"];
    if (connection !== "online")
      text = connection === "connecting" ? "Connecting" : "Not connected";
    else if (change) [state, text] = ["busy", describeChange(change)];
    else if (model?.resting) text = `${shortName(model.name)} · resting`;
    else if (model) [state, text] = ["ready", shortName(model.name)];
    element.dataset.state = state;
    element.title = model ? `${model.name} on ${model.devices}` : "";
    setText(label, text);
  });
  return element;
}

export function createLoadBar() {
  const bar = progressBar("Loading the model");
  subscribe((status, connection) => {
    const change = connection === "online" ? status?.change : null;
    bar.element.hidden = !change;
    bar.set(change?.total ? change.done / change.total : null);
  });
  return bar.element;
}

export function createBanner() {
  const text = el("span");
  const unlock = button("Enter the key", () => askForKey().then(refreshStatus), { kind: "small" });
  const banner = el("div", { class: "banner" }, icon("alert"), text, unlock);
  subscribe((_, connection) => {
    banner.hidden = !TROUBLES[connection];
    unlock.hidden = connection !== "locked";
    setText(text, TROUBLES[connection] ?? "");
  });
  return el("div", { role: "alert" }, banner);
}

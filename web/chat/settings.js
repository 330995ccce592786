// What can be set for a conversation. A new one starts with what was set last.

import { recall, remember } from "../shared/preferences.js";

/** @typedef {import("./conversation.js").Settings} Settings */

export const EFFORTS = { none: "Off", low: "Low", medium: "Medium", high: "High" };

/** `min` and `max` are the server's limits, and `slider` is the part of them that is of use. */
export const SAMPLING = [
  { name: "temperature", label: "Temperature", min: 0, max: 100, step: 0.05, slider: [0, 2] },
  { name: "top_p", label: "Top-p", min: 0, max: 1, step: 0.01, slider: [0, 1] },
  { name: "top_k", label: "Top-k", min: 0, max: 1e6, step: 1, slider: [0, 100] },
  { name: "min_p", label: "Min-p", min: 0, max: 1, step: 0.01, slider: [0, 0.5] },
  {
    name: "repeat_penalty",
    label: "Repeat penalty",
    min: 0.01,
    max: 100,
    step: 0.01,
    slider: [1, 1.5],
  },
  {
    name: "presence_penalty",
    label: "Presence penalty",
    min: -100,
    max: 100,
    step: 0.05,
    slider: [0, 2],
  },
  {
    name: "max_tokens",
    label: "Most tokens in a reply",
    min: 1,
    max: 1e7,
    step: 1,
    unset: "No limit",
  },
  { name: "seed", label: "Seed", min: 0, max: Number.MAX_SAFE_INTEGER, step: 1, unset: "Random" },
];

/**
 * Keeps what is sound of settings from storage or a file.
 * @param {any} stored
 * @returns {Settings}
 */
export function readSettings(stored) {
  const sound = SAMPLING.filter(({ name, min, max, step }) => {
    const value = stored?.sampling?.[name];
    return (
      typeof value === "number" && value >= min && value <= max && (step < 1 || value % 1 === 0)
    );
  });
  return {
    system: typeof stored?.system === "string" ? stored.system : "",
    effort: Object.keys(EFFORTS).find((effort) => effort === stored?.effort) ?? "",
    sampling: Object.fromEntries(sound.map(({ name }) => [name, stored.sampling[name]])),
  };
}

export function lastSettings() {
  try {
    return readSettings(JSON.parse(recall("settings.1")));
  } catch {
    return readSettings(null);
  }
}

/** @param {Settings} settings */
export function rememberSettings(settings) {
  remember("settings.1", JSON.stringify(settings));
}

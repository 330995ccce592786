// One choice among a few, side by side. They are radio buttons, so the arrow keys move among them.

import { el } from "./dom.js";

/**
 * @template Value
 * @param {string} label
 * @param {[title: string, value: Value][]} choices
 * @param {Value} chosen
 * @param {(value: Value) => void} choose
 */
export function segmented(label, choices, chosen, choose) {
  const options = choices.map(([title, value]) => {
    const onchange = () => choose(value);
    const radio = el("input", { type: "radio", name: label, checked: value === chosen, onchange });
    return el("label", {}, radio, title);
  });
  return el("div", { class: "segmented", role: "radiogroup", "aria-label": label }, options);
}

// Any model on the hub, by its name or address.

import { button } from "../shared/controls.js";
import { el } from "../shared/dom.js";
import { formatBytes, messageOf } from "../shared/format.js";
import { icon } from "../shared/icons.js";
import { createVerdict } from "./forecasts.js";
import { showText } from "./lasting.js";

/**
 * @param {import("./library.js").Library} library
 * @param {import("./forecasts.js").Forecasts} forecasts
 * @param {() => void} started
 */
export function createByName(library, forecasts, started) {
  /** The name whose forecast is shown, or none. */
  let checked = "";

  const input = el("input", {
    "aria-label": "Name or address on Hugging Face",
    "aria-describedby": "by-name-help",
    placeholder: "owner/model:Q4_K_M",
    required: true,
    pattern: ".*\\S.*",
    autocomplete: "off",
    autocapitalize: "none",
    spellcheck: "false",
    oninput: reset,
  });
  const problem = el("p", { class: "problem", role: "alert", hidden: true });
  const size = el("p", { class: "facts" });
  const verdict = createVerdict(forecasts);
  const form = el(
    "form",
    { class: "card", onsubmit: download },
    el(
      "div",
      { class: "by-name-line" },
      input,
      button("Would it run?", check),
      el("button", { class: "button" }, icon("download"), "Download"),
    ),
    el(
      "p",
      { class: "facts", id: "by-name-help" },
      "Paste the name or address of a GGUF or safetensors model on Hugging Face. " +
        "An ending such as :Q8_0 picks a quantization.",
    ),
    problem,
    el("div", { role: "status" }, verdict.element, size),
  );
  const element = el("section", { class: "by-name" }, el("h2", {}, "Any other model"), form);

  function reset() {
    checked = "";
    showText(problem, "");
    update();
  }

  function check() {
    if (!form.reportValidity()) return;
    checked = input.value.trim();
    forecasts.retryUntimed();
    forecasts.forgetFailures();
  }

  /** @param {Event} event */
  async function download(event) {
    event.preventDefault();
    reset();
    try {
      await library.download(input.value.trim());
      input.value = "";
      started();
    } catch (error) {
      showText(problem, messageOf(error));
    }
  }

  function update() {
    const bytes = forecasts.of(checked)?.plan?.bytes;
    verdict.element.hidden = !checked;
    verdict.update(checked);
    showText(size, bytes ? `It takes ${formatBytes(bytes)} on disk.` : "");
  }

  return { element, update, checked: () => checked };
}

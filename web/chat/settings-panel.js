// The system prompt and the sampling of the open conversation.

import { button, iconButton } from "../shared/controls.js";
import { el } from "../shared/dom.js";
import { latestStatus, subscribe } from "../shared/status.js";
import { EFFORTS, readSettings, SAMPLING } from "./settings.js";

/** @typedef {import("./conversation.js").Settings} Settings */

/**
 * @param {(settings: Settings) => void} onChange
 * @param {() => void} close
 */
export function createSettingsPanel(onChange, close) {
  let settings = readSettings(null);

  /** @param {Partial<Settings>} fields */
  function change(fields) {
    settings = { ...settings, ...fields };
    onChange(settings);
    render();
  }

  const system = el("textarea", {
    rows: 5,
    dir: "auto",
    placeholder: "How the model should answer",
  });
  system.addEventListener("input", () => change({ system: system.value }));
  const effort = el(
    "select",
    { onchange: () => change({ effort: effort.value }) },
    el("option", { value: "" }, "The model's own"),
    Object.entries(EFFORTS).map(([value, label]) => el("option", { value }, label)),
  );
  const effortField = el("label", { class: "field" }, "Reasoning", effort);
  const controls = SAMPLING.map((field) =>
    createControl(field, (value) => {
      const sampling = { ...settings.sampling, [field.name]: value ?? 0 };
      if (value === null) delete sampling[field.name];
      change({ sampling });
    }),
  );
  const reset = button("Use the model's own", () => change({ sampling: {} }), { kind: "small" });

  function render() {
    const model = latestStatus()?.model;
    if (system.value !== settings.system) system.value = settings.system;
    if (effort.value !== settings.effort) effort.value = settings.effort;
    effortField.hidden = model?.reasons === false && !settings.effort;
    for (const control of controls) control.render(settings.sampling, model?.sampling ?? {});
  }
  subscribe(render);

  return {
    element: el(
      "aside",
      { class: "chat-settings", "aria-label": "Chat settings" },
      el("header", {}, el("h2", {}, "Settings"), iconButton("close", "Close the settings", close)),
      el("label", { class: "field" }, "System prompt", system),
      effortField,
      controls.map((control) => control.element),
      reset,
      el("p", { class: "muted" }, "These belong to this chat, and new chats start with them."),
    ),
    focus: () => system.focus(),

    /** @param {Settings} shown */
    show(shown) {
      if (shown === settings) return;
      settings = shown;
      render();
    },
  };
}

/**
 * A number that is empty while the model's own applies, and a slider for it.
 * @param {(typeof SAMPLING)[number]} field
 * @param {(value: number | null) => void} set
 */
function createControl({ name, label, min, max, step, slider: range, unset }, set) {
  const number = el("input", { type: "number", min, max, step: step < 1 ? "any" : 1 });
  number.addEventListener("input", () => {
    if (number.validity.valid) set(number.value ? number.valueAsNumber : null);
  });
  number.addEventListener("change", () => number.reportValidity());
  const slider = range && el("input", { type: "range", min: range[0], max: range[1], step });
  // The keyboard and screen readers have the number.
  if (slider) Object.assign(slider, { tabIndex: -1, ariaHidden: "true" });
  slider?.addEventListener("input", () => set(slider.valueAsNumber));

  return {
    element: el("div", { class: "sampling" }, el("label", {}, label, number), slider),

    /**
     * @param {Partial<Record<string, number>>} chosen
     * @param {Partial<Record<string, number>>} defaults
     */
    render({ [name]: value }, { [name]: usual }) {
      number.placeholder = unset ?? (usual === undefined ? "" : `${Number(usual.toPrecision(4))}`);
      if (document.activeElement !== number) number.value = `${value ?? ""}`;
      if (!slider) return;
      slider.value = `${value ?? usual ?? min}`;
      slider.classList.toggle("usual", value === undefined);
    },
  };
}

// A message of the model's: its folded reasoning, its answer, and how it ended.

import { button, copyButton, iconButton } from "../shared/controls.js";
import { el, fill, setText } from "../shared/dom.js";
import { formatDuration } from "../shared/format.js";
import { icon } from "../shared/icons.js";
import { latestStatus } from "../shared/status.js";
import { describeChange } from "../shell/indicators.js";
import { Rendering } from "./markdown/rendering.js";
import { figuresLine, refill, versionSwitch } from "./message-parts.js";

/** @typedef {import("./conversation.js").Message} Message */

const GLIMPSE_LENGTH = 140;

/**
 * @param {Message} message
 * @param {import("./message-parts.js").Actions} actions
 * @returns {import("./message-parts.js").MessageView}
 */
export function createReply(message, actions) {
  const reasoning = createReasoning(message);
  const answer = new Rendering();
  answer.element.classList.add("answer");
  answer.element.dir = "auto";
  const activity = el("span");
  const pulse = el("p", { class: "pulse" }, icon("flame"), activity);
  const ending = el("div");
  const footer = el("footer");
  const element = el("article", { class: "message reply", "aria-label": "Reply" });
  fill(element, reasoning.element, answer.element, pulse, ending, footer);
  let shown = "";

  /** @param {import("./message-parts.js").Circumstances} now */
  function renderEnd(now) {
    const regenerate = iconButton("refresh", "Regenerate", () => actions.regenerate(message));
    regenerate.disabled = now.isLocked;
    const copy = copyButton("Copy the reply", () => message.content);
    copy.disabled = !message.content;
    refill(footer, versionSwitch(message, now, actions), copy, regenerate, figuresLine(message));

    const text = endingOf(message);
    const hasBegun = message.content || message.reasoning;
    const remedy = hasBegun
      ? button("Continue", () => actions.resume(message), { icon: "play", kind: "small" })
      : button("Try again", () => actions.regenerate(message), { icon: "refresh", kind: "small" });
    const tone = { failed: "bad", interrupted: "warn" }[/** @type {string} */ (message.ending)];
    const notice = el(
      "div",
      { class: `notice ending ${tone ?? ""}` },
      el("span", {}, text),
      now.isLast && !now.isLocked && !isContextFull(message) && remedy,
    );
    fill(ending, text && notice);
  }

  return {
    element,
    update(now) {
      const { isGrowing } = now;
      reasoning.update(isGrowing && !message.content);
      answer.show(message.content, isGrowing);
      if (isGrowing) setText(activity, message.content || message.reasoning ? "" : awaited());
      const state = [
        isGrowing,
        now.isLast,
        now.isLocked,
        now.versions.length,
        message.ending,
      ].join();
      if (state === shown) return;
      shown = state;
      pulse.hidden = !isGrowing;
      ending.hidden = footer.hidden = isGrowing;
      if (!isGrowing) renderEnd(now);
    },
    dispose() {
      answer.dispose();
      reasoning.dispose();
    },
  };
}

/** @param {Message} message */
function createReasoning(message) {
  const thoughts = new Rendering();
  const label = el("span");
  const glimpse = el("span", { class: "glimpse", "aria-hidden": "true" });
  const summary = el("summary", {}, icon("chevron"), label, glimpse);
  const element = el("details", { class: "reasoning" }, summary, thoughts.element);
  let growing = false;
  element.addEventListener("toggle", () => update(growing));

  /** @param {boolean} isGrowing */
  function update(isGrowing) {
    growing = isGrowing;
    element.hidden = !message.reasoning;
    const seconds = message.figures.reasoningSeconds;
    const done = seconds ? `Thought for ${formatDuration(seconds)}` : "Thoughts";
    setText(label, growing ? "Thinking" : done);
    const latest = growing && !element.open ? message.reasoning.slice(-GLIMPSE_LENGTH) : "";
    setText(glimpse, latest);
    if (element.open) thoughts.show(message.reasoning, growing);
  }

  return { element, update, dispose: () => thoughts.dispose() };
}

/** What a reply that has no text yet is waiting for. */
function awaited() {
  const status = latestStatus();
  if (status?.change) return describeChange(status.change);
  if (!status?.model || status.model.resting) return "Loading the model";
  return status.waiting && status.running >= status.model.slots ? "Waiting for a turn" : "Reading";
}

/** @param {Message} message */
function isContextFull({ ending, figures: { usedContext = 0, context = Infinity } }) {
  return ending === "length" && usedContext >= context;
}

/** @param {Message} message */
export function endingOf(message) {
  if (isContextFull(message)) return "The model's context is full. Start a new chat to go on.";
  return {
    whole: message.content ? "" : "The model gave no answer.",
    length: "The reply reached its limit of tokens.",
    stopped: "Stopped.",
    interrupted: "The connection ended before the reply did.",
    failed: message.error,
  }[message.ending];
}

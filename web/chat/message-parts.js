// What questions and replies share, and the figures under a reply.

import { iconButton } from "../shared/controls.js";
import { el, fill } from "../shared/dom.js";
import { formatCount, formatPercent, formatSpeed, plural, shortName } from "../shared/format.js";

/**
 * @typedef {import("./conversation.js").Message} Message
 *
 * @typedef {object} Actions
 * @property {(message: Message, content: string, files: Message["files"]) => boolean} edit
 * @property {(message: Message) => void} regenerate
 * @property {(message: Message) => void} resume
 * @property {(message: Message) => void} choose
 *
 * @typedef {object} Circumstances
 * @property {Message[]} versions
 * @property {boolean} isLast
 * @property {boolean} isGrowing
 * @property {boolean} isLocked a reply is under way
 *
 * @typedef {{element: HTMLElement, update(now: Circumstances): void, dispose(): void}} MessageView
 */

/**
 * @param {Message} message
 * @param {Circumstances} now
 * @param {Actions} actions
 */
export function versionSwitch(message, { versions, isLocked }, actions) {
  if (versions.length < 2) return null;
  const at = versions.indexOf(message);
  const [previous, next] = [-1, 1].map((step) => {
    const label = step < 0 ? "Previous version" : "Next version";
    const arrow = iconButton("chevron", label, () => actions.choose(versions[at + step]));
    arrow.disabled = isLocked || !versions[at + step];
    return arrow;
  });
  return el(
    "span",
    { class: "versions numeric" },
    previous,
    `${at + 1} / ${versions.length}`,
    next,
  );
}

/**
 * As `fill`, but the focus stays on the button of the same name.
 * @param {HTMLElement} footer
 * @param {...import("../shared/dom.js").Child} children
 */
export function refill(footer, ...children) {
  const focused = footer.querySelector(":focus")?.ariaLabel;
  fill(footer, ...children);
  const successor = [...footer.querySelectorAll("button")].find((one) => one.ariaLabel === focused);
  successor?.focus({ preventScroll: true });
}

/** @param {Message} reply */
export function figuresLine({ model, figures }) {
  const { replyTokens, replySpeed, usedContext, context } = figures;
  const { readTokens, readSpeed, reusedTokens, draftedTokens, acceptedTokens = 0 } = figures;
  const details = [
    readTokens && readSpeed && `Read ${plural(readTokens, "token")} at ${formatSpeed(readSpeed)}`,
    reusedTokens && `Reused ${plural(reusedTokens, "token")}`,
    draftedTokens &&
      `Accepted ${formatPercent(acceptedTokens / draftedTokens)} of the drafted tokens`,
  ];
  const room = context ? ` of ${formatCount(context)}` : "";
  const parts = [
    shortName(model),
    replySpeed && formatSpeed(replySpeed),
    replyTokens && plural(replyTokens, "token"),
    usedContext && `context ${formatCount(usedContext)}${room}`,
  ];
  return el(
    "p",
    { class: "figures numeric", title: details.filter(Boolean).join("\n") || null },
    parts.filter(Boolean).map((part) => el("span", {}, part)),
  );
}

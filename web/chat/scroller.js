// Keeps the end of a growing transcript in sight, but only for a reader who is there.

import { iconButton } from "../shared/controls.js";
import { el } from "../shared/dom.js";

const NEAR_PIXELS = 48;

/** @param {HTMLElement} content */
export function createScroller(content) {
  const pane = el(
    "div",
    { class: "scroller", tabindex: 0, role: "region", "aria-label": "Messages" },
    content,
  );
  const jump = iconButton("down", "Go to the end", () => {
    follow();
    pane.focus();
  });
  jump.classList.add("jump");
  const element = el("div", { class: "transcript" }, pane, jump);
  let following = true;
  /** Stays at the top while what is around it is rendered. @type {Element | null} */
  let held = null;
  let lastTop = 0;

  const gap = () => pane.scrollHeight - pane.clientHeight - pane.scrollTop;

  function settle() {
    if (!pane.clientHeight) return;
    if (held) held.scrollIntoView();
    else if (following) pane.scrollTop = pane.scrollHeight;
    lastTop = pane.scrollTop;
    pane.classList.toggle("following", following);
    element.classList.toggle("scrolled", lastTop > 0);
    jump.hidden = following || gap() < NEAR_PIXELS;
  }

  function follow() {
    following = true;
    held = null;
    settle();
  }

  pane.addEventListener("scroll", () => {
    if (held || !pane.clientHeight) return;
    // Text that shrinks also moves the top, but leaves no gap.
    if (pane.scrollTop < lastTop && gap() > 2) following = false;
    else if (pane.scrollTop > lastTop && gap() < NEAR_PIXELS) following = true;
    settle();
  });
  for (const type of ["wheel", "pointerdown", "keydown"]) {
    pane.addEventListener(type, () => (held = null), { passive: true });
  }
  const sizes = new ResizeObserver(settle);
  sizes.observe(content);
  sizes.observe(pane);

  return {
    element,
    follow,

    /** For something that the reader unfolds, which must not slide away. */
    stay() {
      following = false;
    },

    /** @param {Element} target */
    hold(target) {
      following = false;
      held = target;
      settle();
    },
  };
}

// The messages of the branch that is shown. A message keeps its element for as long as it is there.

import { el } from "../shared/dom.js";
import { createQuestion } from "./question.js";
import { createReply } from "./reply.js";
import { createScroller } from "./scroller.js";

/** @param {import("./message-parts.js").Actions} actions */
export function createTranscript(actions) {
  /** @type {Map<import("./conversation.js").Message, import("./message-parts.js").MessageView>} */
  const views = new Map();
  const list = el("div", { class: "messages" });
  const scroller = createScroller(list);
  let isWriting = false;

  list.addEventListener("click", ({ target }) => {
    if (!isWriting && target instanceof Element && target.closest("summary")) scroller.stay();
  });

  /** @param {string} id */
  const elementOf = (id) => [...views].find(([message]) => message.id === id)?.[1].element;

  return {
    element: scroller.element,
    follow: scroller.follow,

    /** @param {import("./thread.js").Thread} thread */
    render(thread) {
      const steps = thread.branch();
      const wanted = new Set(steps.map(({ message }) => message));
      for (const [message, view] of views) {
        if (wanted.has(message)) continue;
        view.dispose();
        view.element.remove();
        views.delete(message);
      }
      // Two branches share only their start, so whatever is new comes last.
      for (const message of wanted) {
        if (views.has(message)) continue;
        const view = (message.role === "user" ? createQuestion : createReply)(message, actions);
        views.set(message, view);
        list.append(view.element);
      }
      isWriting = thread.writing !== null;
      // From the end, so that what is in sight is rendered first.
      steps.reverse().forEach(({ message, versions }, fromEnd) => {
        const isGrowing =
          message === thread.writing?.message || message.id === thread.writtenElsewhere;
        views
          .get(message)
          ?.update({ versions, isGrowing, isLast: fromEnd === 0, isLocked: isWriting });
      });
    },

    /** @param {string} id a message's */
    reveal(id) {
      const element = elementOf(id);
      if (element) scroller.hold(element);
    },

    /** @param {string} id a message's, which has just replaced another version */
    focusVersions(id) {
      const arrow = elementOf(id)?.querySelector(".versions button:enabled");
      if (arrow instanceof HTMLElement) arrow.focus({ preventScroll: true });
    },
  };
}

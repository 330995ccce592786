// Parts that are changed in place. The view is drawn again each second, and must not lose the
// focus, a selection or a click that is under way.

import { el, fill, setText } from "../shared/dom.js";
import { icon } from "../shared/icons.js";

/**
 * @typedef {object} Action
 * @property {string} label
 * @property {() => unknown} run
 * @property {string} [about] what it acts on, for those who hear the button alone
 * @property {import("../shared/icons.js").IconName} [icon]
 * @property {string} [kind] as `button` takes it
 * @property {boolean} [waits] it cannot be used now
 */

/** A button whose purpose changes, as from Pause to Resume. Without one it is hidden. */
export function actionButton() {
  /** @type {Action | null} */
  let action = null;
  const element = el("button", { type: "button", onclick: () => action?.waits || action?.run() });
  return {
    element,
    /** @param {Action | null} next */
    set(next) {
      if (next && next.label !== action?.label)
        fill(element, next.icon && icon(next.icon), next.label);
      action = next;
      element.hidden = !next;
      element.className = `button ${next?.kind ?? ""}`;
      element.ariaLabel = next?.about ? `${next.label} ${next.about}` : null;
      // A button that is `disabled` would drop the focus.
      element.ariaDisabled = next?.waits ? "true" : null;
    },
  };
}

/**
 * Sets an element's text, and hides it while there is none.
 * @param {HTMLElement} element
 * @param {string} text
 */
export function showText(element, text) {
  element.hidden = !text;
  setText(element, text);
}

/**
 * Gives a function that keeps one row in `list` for each item, by name.
 * @template {{name: string}} Item
 * @param {HTMLElement} list
 * @param {() => {element: HTMLElement, update(item: Item): void}} createRow
 * @returns {(items: Item[]) => void}
 */
export function namedRows(list, createRow) {
  /** @type {Map<string, ReturnType<createRow>>} */
  const rows = new Map();
  return (items) => {
    const wanted = new Map(items.map((item) => [item.name, item]));
    for (const [name, row] of rows) {
      if (wanted.has(name)) continue;
      row.element.remove();
      rows.delete(name);
    }
    [...wanted.values()].forEach((item, index) => {
      const row = rows.get(item.name) ?? createRow();
      rows.set(item.name, row);
      row.update(item);
      if (list.children[index] !== row.element)
        list.insertBefore(row.element, list.children[index]);
    });
  };
}

/**
 * If `change` takes away the control that has the focus, the nearest part around it that remains
 * gets it. Such parts have a tabindex of -1.
 * @param {() => void} change
 */
export function keepingFocus(change) {
  const around = [];
  for (let node = document.activeElement; node; node = node.parentElement) around.push(node);
  change();
  const heir = around.find((node, depth) => {
    return node.getClientRects().length > 0 && (depth === 0 || node.hasAttribute("tabindex"));
  });
  if (heir instanceof HTMLElement && heir !== document.activeElement) {
    heir.focus({ preventScroll: true });
  }
}

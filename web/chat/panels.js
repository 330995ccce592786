// The panels at the sides of a chat. In a narrow window they cover it, one at a time.

import { iconButton } from "../shared/controls.js";
import { el } from "../shared/dom.js";
import { recall, remember } from "../shared/preferences.js";

/**
 * @param {{element: HTMLElement}} list
 * @param {{element: HTMLElement, focus(): void}} settings
 * @param {HTMLElement} middle
 */
export function createPanels(list, settings, middle) {
  const narrow = matchMedia("(width < 900px)");
  const listButton = iconButton("sidebar", "Chats", () => {
    setOpen(list, list.element.hidden);
    if (!narrow.matches) remember("list", list.element.hidden ? "closed" : "");
    else list.element.querySelector("a")?.focus();
  });
  const settingsButton = iconButton("settings", "Settings", () => {
    setOpen(settings, settings.element.hidden);
    if (!settings.element.hidden) settings.focus();
  });
  const scrim = el("div", { class: "scrim", onclick: uncover });

  /**
   * @param {{element: HTMLElement}} panel
   * @param {boolean} open
   */
  function setOpen(panel, open) {
    const hadFocus = panel.element.contains(document.activeElement);
    const opener = panel === list ? listButton : settingsButton;
    if (open && narrow.matches) setOpen(panel === list ? settings : list, false);
    panel.element.hidden = !open;
    opener.ariaExpanded = `${open}`;
    middle.inert = narrow.matches && !(list.element.hidden && settings.element.hidden);
    scrim.hidden = !middle.inert;
    if (hadFocus && !open) opener.focus();
  }

  function uncover() {
    if (!narrow.matches) return;
    setOpen(list, false);
    setOpen(settings, false);
  }

  function fitWindow() {
    setOpen(settings, false);
    setOpen(list, !narrow.matches && !recall("list"));
  }
  narrow.addEventListener("change", fitWindow);
  fitWindow();

  return {
    listButton,
    settingsButton,
    scrim,
    uncover,
    openList: () => setOpen(list, true),
    closeSettings: () => setOpen(settings, false),

    /** Closes what Escape should, and says whether there was such a panel. */
    dismiss() {
      if (middle.inert) uncover();
      else if (settings.element.contains(document.activeElement)) setOpen(settings, false);
      else return false;
      return true;
    },
  };
}

// Light or dark: the system's choice, unless the switch has overruled it.

import { iconButton } from "../shared/controls.js";
import { fill } from "../shared/dom.js";
import { icon } from "../shared/icons.js";
import { recall, remember } from "../shared/preferences.js";

export function createThemeSwitch() {
  const systemIsDark = matchMedia("(prefers-color-scheme: dark)");
  const system = () => (systemIsDark.matches ? "dark" : "light");
  const other = () => ((recall("theme") || system()) === "dark" ? "light" : "dark");

  const element = iconButton("moon", "", () => {
    // Switching back to the system's theme follows the system again.
    remember("theme", other() === system() ? "" : other());
    apply();
  });

  function apply() {
    document.documentElement.dataset.theme = recall("theme") || system();
    element.title = element.ariaLabel = `Switch to the ${other()} theme`;
    fill(element, icon(other() === "dark" ? "moon" : "sun"));
  }

  systemIsDark.addEventListener("change", apply);
  addEventListener("storage", apply);
  apply();
  return element;
}

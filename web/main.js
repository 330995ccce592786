// The page's frame, and the choice of a view by the address's fragment.

import { button } from "./shared/controls.js";
import { el } from "./shared/dom.js";
import { icon } from "./shared/icons.js";
import { recall, remember } from "./shared/preferences.js";
import { latestStatus, refreshStatus, subscribe } from "./shared/status.js";
import { toasts } from "./shared/toast.js";
import { createBanner, createLoadBar, createModelChip } from "./shell/indicators.js";
import { createThemeSwitch } from "./shell/theme.js";

/** @typedef {{element: HTMLElement, show(): void, hide(): void}} View */

// All are fetched at the start, so that each can still be opened while the server is away.
const routes = /** @type {const} */ ([
  ["chat", "Chat"],
  ["models", "Models"],
  ["monitor", "Monitor"],
  ["connect", "Connect"],
]).map(([name, title]) => ({
  name,
  title,
  link: el("a", { href: `#/${name}`, title }, icon(name), el("span", {}, title)),
  /** @type {Promise<{createView(): View}>} */
  module: import(`./${name}/view.js`).catch(() => ({ createView: createMissingView })),
  /** @type {View | null} */
  view: null,
}));

const main = el("main");
/** @type {View | null} */
let shown = null;

/** @returns {View} */
function createMissingView() {
  const reload = button("Reload", () => location.reload(), { kind: "primary" });
  const element = el("div", { class: "empty" }, el("h2", {}, "This view did not arrive"), reload);
  return { element, show() {}, hide() {} };
}

function addressedRoute() {
  return routes.find(({ name }) => name === location.hash.split("/")[1]);
}

async function navigate() {
  const route = addressedRoute();
  if (!route) {
    const isNewcomer = latestStatus()?.model === null && !recall("used");
    return location.replace(isNewcomer && !latestStatus()?.change ? "#/models" : "#/chat");
  }
  const { createView } = await route.module;
  if (route !== addressedRoute()) return;
  route.view ??= createView();
  if (route.view === shown) return;
  if (shown) {
    shown.hide();
    shown.element.hidden = true;
  }
  shown = route.view;
  shown.element.hidden = false;
  if (!shown.element.isConnected) main.append(shown.element);
  for (const { link } of routes) link.ariaCurrent = link === route.link ? "page" : null;
  document.title = `${route.title} · Hearth`;
  shown.show();
}

const logo = el("img", { src: "/assets/favicon.svg", alt: "" });
document.body.append(
  el(
    "header",
    { class: "top-bar" },
    el("div", { class: "brand" }, logo, el("span", {}, "Hearth")),
    el("nav", { "aria-label": "Views" }, ...routes.map(({ link }) => link)),
    el("div", { class: "top-bar-end" }, createModelChip(), createThemeSwitch()),
    createLoadBar(),
  ),
  createBanner(),
  main,
  toasts,
);

subscribe((status) => {
  if (status?.model && !recall("used")) remember("used", "yes");
});
addEventListener("hashchange", navigate);
if (addressedRoute()) void navigate();
void refreshStatus().then(navigate);

// The Models view, which is also where a first start begins.

import { iconButton } from "../shared/controls.js";
import { el, setText } from "../shared/dom.js";
import { icon } from "../shared/icons.js";
import { latestStatus, subscribe } from "../shared/status.js";
import { createByName } from "./by-name.js";
import { createCurrent } from "./current.js";
import { createDownloads } from "./downloads.js";
import { Forecasts } from "./forecasts.js";
import { createInstalled } from "./installed.js";
import { keepingFocus } from "./lasting.js";
import { Library } from "./library.js";
import { createSuggested } from "./suggested.js";

function createWelcome() {
  const steps = [
    ["Pick a model", "Each one below says how well it would run on this computer."],
    ["Let it download", "You can pause at any time. It loads by itself when it has arrived."],
    ["Start chatting", "Everything runs here. What you write is sent to no one else."],
  ];
  return el(
    "header",
    { class: "first-start" },
    el("h1", {}, "Welcome to Hearth"),
    el("p", {}, "Run a language model on your own computer. It takes one download to begin."),
    el(
      "ol",
      {},
      steps.map(([title, text]) => el("li", {}, el("strong", {}, title), text)),
    ),
  );
}

export function createView() {
  let isShown = false;
  let isOnline = false;
  /** @type {string | undefined} */
  let loaded;
  const library = new Library(update);
  const forecasts = new Forecasts(update);

  const welcome = createWelcome();
  const heading = el("h1", {}, "Models");
  const troubleText = el("span", { role: "alert" });
  const dismiss = iconButton("close", "Dismiss", () => library.dismissTrouble());
  const trouble = el("div", { class: "notice bad" }, icon("alert"), troubleText, dismiss);
  const current = createCurrent(library);
  const downloads = createDownloads(library);
  const byName = createByName(library, forecasts, () => reveal(downloads.element));
  const parts = [
    current,
    downloads,
    createInstalled(library),
    createSuggested(library, forecasts),
    byName,
  ];
  const element = el(
    "div",
    { class: "page models", tabindex: -1 },
    welcome,
    heading,
    trouble,
    parts.map((part) => part.element),
  );

  /** @param {HTMLElement} part */
  function reveal(part) {
    part.scrollIntoView({ block: "nearest" });
  }

  function draw() {
    const isEmpty = !latestStatus()?.model && !library.isChanging;
    const isFirstStart =
      isEmpty && !library.installed.some((model) => model.complete && !model.problem);
    welcome.hidden = !library.isListed || !isFirstStart;
    heading.hidden = library.isListed ? isFirstStart : isOnline;
    current.element.hidden = isFirstStart;
    byName.element.hidden = !library.isListed;
    for (const part of parts) part.update();

    const isNewTrouble = trouble.hidden && library.trouble;
    trouble.hidden = !library.trouble;
    setText(troubleText, library.trouble);
    if (isNewTrouble) reveal(trouble);
  }

  function update() {
    // A forecast takes the processor, which a chat or a load has more need of.
    const names = [byName.checked(), ...library.suggested.map(({ name }) => name)].filter(Boolean);
    forecasts.want(isShown && isOnline && !library.isChanging ? names : []);
    if (isShown) keepingFocus(draw);
  }

  library.watch();
  subscribe((status, connection) => {
    if (status?.model?.name !== loaded) forecasts.retryUntimed();
    loaded = status?.model?.name;
    isOnline = connection === "online";
    update();
  });
  // Another program may have fetched a model meanwhile.
  addEventListener("focus", () => isShown && isOnline && library.list());

  return {
    element,
    show() {
      isShown = true;
      forecasts.retryUntimed();
      update();
      if (isOnline && library.isListed) void library.list();
    },
    hide() {
      isShown = false;
      update();
    },
  };
}

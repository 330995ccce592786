// The Connect view: what other programs need to use this server.

import { apiKey } from "../shared/api.js";
import { copyButton, iconButton } from "../shared/controls.js";
import { el, setText } from "../shared/dom.js";
import { latestStatus, subscribe } from "../shared/status.js";
import { createClients } from "./clients.js";
import { MASK } from "./secret.js";

/**
 * @param {string} label
 * @param {() => string} value empty if there is none
 * @param {{absent?: string, extra?: HTMLElement}} [options]
 */
function createRow(label, value, { absent = "", extra } = {}) {
  const text = el("code");
  const none = el("span", { class: "muted" }, absent);
  const buttons = el(
    "span",
    { class: "connect-buttons" },
    extra,
    copyButton(`Copy the ${label}`, value),
  );
  return {
    element: el("div", {}, el("dt", {}, label), el("dd", {}, text, none, buttons)),
    update(isMasked = false) {
      text.hidden = buttons.hidden = !value();
      none.hidden = !text.hidden;
      setText(text, isMasked ? MASK : value());
    },
  };
}

function isLoopback() {
  return /^(127\.[\d.]+|\[::1\]|(.*\.)?localhost)$/.test(location.hostname);
}

export function createView() {
  let showsKey = false;
  /** What the settings were written for. */
  let written = "";
  let unsubscribe = () => {};

  const clients = createClients();
  const reveal = iconButton("eye", "Show the API key", () => showKey(!showsKey));
  const key = createRow("API key", apiKey, {
    absent: "None is needed. If a program insists, give it any word.",
    extra: reveal,
  });
  const model = createRow("Model name", () => latestStatus()?.model?.name ?? "", {
    absent: "None is loaded. A request can name any that is installed.",
  });
  const addresses = [
    createRow("OpenAI base URL", () => `${location.origin}/v1`),
    createRow("Anthropic base URL", () => location.origin),
    createRow("Ollama host", () => location.origin),
  ];
  for (const address of addresses) address.update();

  const element = el(
    "div",
    { class: "page connect" },
    el(
      "header",
      {},
      el("h1", {}, "Connect"),
      el(
        "p",
        { class: "muted" },
        "Programs that work with OpenAI, Anthropic or Ollama can use Hearth in their place.",
      ),
    ),
    el(
      "section",
      {},
      el("h2", {}, "For any program"),
      el(
        "dl",
        { class: "card" },
        [...addresses, key, model].map((row) => row.element),
      ),
      isLoopback() &&
        el(
          "p",
          { class: "muted connect-reach" },
          "These addresses work on this computer only. For others, start Hearth with ",
          el("code", {}, "--host 0.0.0.0"),
          " and ",
          el("code", {}, "--api-key"),
          ", and open this page from there.",
        ),
    ),
    clients.element,
  );

  /** @param {boolean} shown */
  function showKey(shown) {
    showsKey = shown;
    reveal.ariaPressed = String(shown);
    key.update(!shown);
    clients.showKey(shown);
  }

  /** @type {import("../shared/status.js").Subscriber} */
  async function update(status, connection) {
    key.update(!showsKey);
    model.update();
    const wanted = JSON.stringify([status?.model?.name, status?.model?.context, apiKey()]);
    if (connection !== "online" || status?.change || wanted === written) return;
    written = wanted;
    if (!(await clients.refresh(Boolean(status?.model)))) written = "";
  }

  return {
    element,
    show() {
      showKey(false);
      unsubscribe = subscribe(update);
    },
    hide: () => unsubscribe(),
  };
}

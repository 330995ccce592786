// The settings of common clients, which the server writes for the loaded model.

import { ApiError, apiKey, post } from "../shared/api.js";
import { copyButton } from "../shared/controls.js";
import { el, fill, setText } from "../shared/dom.js";
import { messageOf } from "../shared/format.js";
import { recall, remember } from "../shared/preferences.js";
import { segmented } from "../shared/segmented.js";
import { maskKey } from "./secret.js";

/** @typedef {{name: string, advice: string, settings: string}} Client */

/** @type {Record<string, string>} */
const TITLES = {
  "claude-code": "Claude Code",
  codex: "Codex",
  opencode: "OpenCode",
  continue: "Continue",
  "open-webui": "Open WebUI",
};

/** @param {string} advice as a terminal shows it: in lower case, with commands in backticks */
function asSentence(advice) {
  return `${messageOf(advice)}.`
    .split("`")
    .map((text, index) => (index % 2 ? el("code", {}, text) : text));
}

export function createClients() {
  /** @type {Client[]} */
  let clients = [];
  let showsKey = false;
  let requests = 0;
  const chosen = () => clients.find(({ name }) => name === recall("client")) ?? clients[0];

  const choices = el("div");
  const advice = el("p");
  const settings = el("pre", { tabindex: 0, role: "region", "aria-label": "Settings" });
  const copy = copyButton("Copy the settings", () => chosen().settings);
  const card = el(
    "div",
    { class: "card client", hidden: true },
    el("header", {}, advice, copy),
    settings,
  );
  const absence = el("p", { class: "notice", hidden: true });
  const element = el("section", {}, el("h2", {}, "Ready-made settings"), absence, choices, card);

  function draw() {
    const client = chosen();
    if (!client) return;
    fill(advice, asSentence(client.advice));
    setText(settings, showsKey ? client.settings : maskKey(client.settings, apiKey()));
  }

  /**
   * @param {Client[]} next
   * @param {import("../shared/dom.js").Child[]} reason why there are none
   */
  function show(next, ...reason) {
    const isSameList = `${next.map(({ name }) => name)}` === `${clients.map(({ name }) => name)}`;
    clients = next;
    absence.hidden = clients.length > 0;
    choices.hidden = card.hidden = clients.length === 0;
    fill(absence, el("span", {}, reason));
    if (!isSameList) {
      /** @type {[string, string][]} */
      const titles = clients.map(({ name }) => [TITLES[name] ?? name, name]);
      const choose = (/** @type {string} */ name) => {
        remember("client", name);
        draw();
      };
      fill(choices, segmented("Client", titles, chosen()?.name, choose));
    }
    draw();
  }

  return {
    element,
    /** @param {boolean} shown */
    showKey(shown) {
      showsKey = shown;
      draw();
    },
    /**
     * Resolves to false if it is worth trying again.
     * @param {boolean} hasModel
     */
    async refresh(hasModel) {
      const request = ++requests;
      if (!hasModel) {
        const link = el("a", { href: "#/models" }, "Load a model");
        show(
          [],
          link,
          " to get settings for Claude Code, Codex and others. They hold its name and context.",
        );
        return true;
      }
      try {
        const answer = await post("/hearth/clients", { url: location.origin });
        if (request === requests) show(answer.clients);
        return true;
      } catch (error) {
        if (request === requests) show([], messageOf(error));
        return error instanceof ApiError && ![0, 503].includes(error.status);
      }
    },
  };
}

// Markdown on the page. The worker finds what has changed, and a little of it is shown each frame.

import { el } from "../../shared/dom.js";
import { applyPatch } from "./nodes.js";

// What a frame may take on. The weight stands for the layout, whose time comes later.
const FRAME_MS = 6;
const FRAME_WEIGHT = 350;

// The worker rests between passes over a growing text, so that it leaves the cores to the model.
const SHORTEST_REST_MS = 25;
const LONGEST_REST_MS = 250;
const REST_PER_WORK = 4;

/** @type {Map<number, Rendering>} */
const renderings = new Map();
/** Those with patches to apply. @type {Set<Rendering>} */
const behind = new Set();
let nextId = 0;
let frame = 0;
let workerFailed = false;

const worker = new Worker(new URL("worker.js", import.meta.url), { type: "module" });
worker.addEventListener("message", ({ data }) => renderings.get(data.id)?.receive(data));
worker.addEventListener("error", () => {
  workerFailed = true;
  for (const rendering of renderings.values()) rendering.showPlainly();
});

function paint() {
  const deadline = performance.now() + FRAME_MS;
  let weight = 0;
  for (const rendering of behind) {
    while (behind.has(rendering) && weight < FRAME_WEIGHT && performance.now() < deadline) {
      weight += rendering.applyNext();
    }
  }
  frame = behind.size ? requestAnimationFrame(paint) : 0;
}

export class Rendering {
  /** It is `aria-busy` until it shows the latest text. */
  element = el("div", { class: "markdown" });

  #id = nextId++;
  #wanted = { text: "", growing: false };
  #sent = this.#wanted;
  #working = false;
  #restsUntil = 0;
  /** The next is the last. @type {string[]} */
  #patches = [];

  constructor() {
    renderings.set(this.#id, this);
  }

  /**
   * @param {string} text
   * @param {boolean} growing whether more is on its way
   */
  show(text, growing) {
    if (text === this.#wanted.text && growing === this.#wanted.growing) return;
    this.#wanted = { text, growing };
    if (workerFailed) this.showPlainly();
    else if (!this.#working) this.#send();
  }

  dispose() {
    renderings.delete(this.#id);
    behind.delete(this);
    worker.postMessage({ id: this.#id });
  }

  showPlainly() {
    behind.delete(this);
    this.element.ariaBusy = null;
    this.element.replaceChildren(el("p", { class: "plain" }, this.#wanted.text));
  }

  /** @param {{patches: string[], milliseconds: number}} answer */
  receive({ patches, milliseconds }) {
    const rest = Math.min(
      Math.max(milliseconds * REST_PER_WORK, SHORTEST_REST_MS),
      LONGEST_REST_MS,
    );
    this.#restsUntil = performance.now() + rest;
    this.#patches = patches.reverse();
    behind.add(this);
    frame ||= requestAnimationFrame(paint);
  }

  /** Returns the weight of the patch. */
  applyNext() {
    const next = this.#patches.pop();
    if (!this.#patches.length) {
      behind.delete(this);
      if (this.#wanted === this.#sent) this.#send();
      else setTimeout(() => this.#send(), this.#restsUntil - performance.now());
    }
    if (!next) return 0;
    /** @type {import("./patches.js").Patch} */
    const patch = JSON.parse(next);
    applyPatch(this.element, patch);
    return patch.weight;
  }

  #send() {
    this.#working = this.#wanted !== this.#sent && renderings.has(this.#id) && !workerFailed;
    this.element.ariaBusy = this.#working ? "true" : null;
    if (!this.#working) return;
    this.#sent = this.#wanted;
    worker.postMessage({ id: this.#id, ...this.#sent });
  }
}

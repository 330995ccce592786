// Markdown on the page. The worker finds what has changed, and a little of it is shown each frame.

import { el } from "../../shared/dom.js";
import { applyPatch } from "./nodes.js";
import { parse, register, release } from "./parsing.js";

// What a frame may take on. The weight stands for the layout, whose time comes later.
const FRAME_MS = 4;
const FRAME_WEIGHT = 200;

// The worker rests between passes over a growing text, so that it leaves the cores to the model.
const SHORTEST_REST_MS = 25;
const LONGEST_REST_MS = 250;
const REST_PER_WORK = 4;

const NOTHING = { text: "", growing: false };

/** Those with patches to apply. @type {Set<Rendering>} */
const behind = new Set();
let frame = 0;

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

  /** @type {number} */
  #id = register(this);
  #wanted = NOTHING;
  #sent = NOTHING;
  #isPlain = false;
  #restsUntil = 0;
  #rest = 0;
  /** The next is the last. @type {string[]} */
  #patches = [];

  /**
   * @param {string} text
   * @param {boolean} growing whether more is on its way
   */
  show(text, growing) {
    if (text === this.#wanted.text && growing === this.#wanted.growing) return;
    this.#wanted = { text, growing };
    if (!this.element.ariaBusy) this.#send();
  }

  dispose() {
    this.#halt();
    release(this.#id);
  }

  giveUp() {
    this.#isPlain = true;
    this.startOver();
  }

  startOver() {
    this.#halt();
    this.element.replaceChildren();
    this.#sent = NOTHING;
    this.#send();
  }

  /** @param {{patches: string[], milliseconds: number}} answer */
  receive({ patches, milliseconds }) {
    const rest = Math.max(milliseconds * REST_PER_WORK, SHORTEST_REST_MS);
    this.#restsUntil = performance.now() + Math.min(rest, LONGEST_REST_MS);
    this.#patches = patches.reverse();
    behind.add(this);
    frame ||= requestAnimationFrame(paint);
  }

  /** Returns the weight of the patch. */
  applyNext() {
    const next = this.#patches.pop();
    if (!this.#patches.length) {
      behind.delete(this);
      if (this.#wanted === this.#sent) this.element.ariaBusy = null;
      else this.#rest = setTimeout(() => this.#send(), this.#restsUntil - performance.now());
    }
    if (!next) return 0;
    /** @type {import("./patches.js").Patch} */
    const patch = JSON.parse(next);
    applyPatch(this.element, patch);
    return patch.weight;
  }

  #halt() {
    behind.delete(this);
    clearTimeout(this.#rest);
    this.element.ariaBusy = null;
  }

  #send() {
    if (this.#wanted === this.#sent) return;
    this.#sent = this.#wanted;
    if (this.#isPlain) {
      this.element.replaceChildren(el("p", { class: "plain" }, this.#sent.text));
    } else {
      this.element.ariaBusy = "true";
      parse(this.#id, this.#sent);
    }
  }
}

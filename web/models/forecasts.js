// Whether and how fast models would run here. The server times each, so they are asked for in turn.

import { ApiError, post } from "../shared/api.js";
import { el, setText } from "../shared/dom.js";
import { formatCount, messageOf } from "../shared/format.js";

/**
 * @typedef {object} Plan
 * @property {boolean} fits
 * @property {string} problem
 * @property {keyof typeof PLACES} placement
 * @property {number} bytes
 * @property {number} context
 * @property {number | null} decode_tok_s
 *
 * @typedef {object} Forecast with a plan, or else a failure
 * @property {Plan} [plan]
 * @property {string} [failure]
 * @property {boolean} [offline]
 * @property {boolean} [isStale] it is shown until it has been asked for again
 */

const PLACES = {
  gpu: "on the GPU",
  split: "on the GPU and the processor",
  cached: "on the GPU, fed from memory",
  cpu: "on the processor",
  disk: "partly from the disk",
};

// In tokens a second. People read about 6.
const FAST = 30;
export const COMFORTABLE = 10;

const RETRY_MS = 3000;

export class Forecasts {
  /** @type {Map<string, Forecast>} */
  #known = new Map();
  /** @type {{name: string, stop: AbortController} | null} */
  #asking = null;
  #notBefore = 0;
  #changed;

  /** @param {() => void} changed */
  constructor(changed) {
    this.#changed = changed;
  }

  /** @param {string} name */
  of(name) {
    return this.#known.get(name);
  }

  /** @param {string} name */
  isAsking(name) {
    return this.#asking?.name === name;
  }

  /**
   * Asks for the first of these that is unknown. With none it stops, and frees the machine.
   * @param {string[]} names
   */
  want(names) {
    const next = names.find((name) => !this.of(name) || this.of(name)?.isStale);
    if (next === this.#asking?.name) return;
    this.#asking?.stop.abort();
    this.#asking = null;
    if (next && performance.now() >= this.#notBefore) void this.#ask(next, names);
  }

  /** One that could not be timed beside a busy or a large model may be timed now. */
  retryUntimed() {
    for (const forecast of this.#known.values()) {
      if (forecast.plan?.fits && forecast.plan.decode_tok_s === null) forecast.isStale = true;
    }
  }

  forgetFailures() {
    for (const [name, { plan }] of this.#known) if (!plan) this.#known.delete(name);
    this.#changed();
  }

  /**
   * @param {string} name
   * @param {string[]} all those that are wanted
   */
  async #ask(name, all) {
    const stop = new AbortController();
    this.#asking = { name, stop };
    try {
      const plan = await post("/hearth/models/plan", { name }, stop.signal);
      this.#known.set(name, { plan });
    } catch (error) {
      if (stop.signal.aborted) return;
      const status = error instanceof ApiError ? error.status : 0;
      const forecast = { failure: messageOf(error), offline: status === 502 };
      // These are the server's own states, which pass: it is away, locked or loading a model.
      if ([0, 401, 503].includes(status)) this.#notBefore = performance.now() + RETRY_MS;
      else this.#known.set(name, forecast);
      // The others would each wait for the hub in vain.
      if (forecast.offline)
        for (const other of all) this.#known.set(other, this.of(other) ?? forecast);
    }
    if (this.#asking?.stop === stop) this.#asking = null;
    this.#changed();
  }
}

/**
 * @param {Forecast | undefined} forecast
 * @param {boolean} isAsking
 * @returns {[tone: string, verdict: string, detail: string]}
 */
function describe(forecast, isAsking) {
  if (!forecast)
    return isAsking ? ["busy", "Checking this computer…", ""] : ["", "Not checked yet", ""];
  const { plan, failure = "", offline } = forecast;
  if (!plan) return ["", "Could not be checked", offline ? "The hub cannot be reached." : failure];
  if (!plan.fits) return ["bad", "Would not run here", messageOf(plan.problem)];
  const [speed, place] = [plan.decode_tok_s, PLACES[plan.placement]];
  if (speed === null)
    return ["good", "Runs here", `It would run ${place}. Its speed is not known yet.`];
  const detail = `About ${speed < 3 ? speed.toFixed(1) : formatCount(speed)} tokens a second, ${place}.`;
  if (speed >= FAST) return ["good", "Fast here", detail];
  return speed >= COMFORTABLE ? ["good", "Runs well here", detail] : ["warn", "Slow here", detail];
}

/** @param {Forecasts} forecasts */
export function createVerdict(forecasts) {
  const verdict = el("strong");
  const detail = el("span");
  const element = el("p", { class: "verdict" }, verdict, detail);
  return {
    element,
    /** @param {string} name */
    update(name) {
      const words = describe(forecasts.of(name), forecasts.isAsking(name));
      element.dataset.tone = words[0];
      setText(verdict, words[1]);
      setText(detail, words[2]);
    },
  };
}

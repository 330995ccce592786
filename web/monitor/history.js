// What the server has done of late, from the differences between its statuses. It is gathered from
// the moment that the page opens, whichever view is shown.

import { subscribe } from "../shared/status.js";

/**
 * @typedef {import("../shared/status.js").Status} Status
 * @typedef {Record<string, number>} Counters
 *
 * @typedef {object} Sample
 * @property {number} at by this page's clock, in seconds
 * @property {number} seconds since the sample before, by the server's
 * @property {Status} status
 * @property {Counters} gained by each counter in that time
 * @property {Counters} recent the same over the last several seconds
 */

export const KEPT_SECONDS = 1800;
// A prompt's reused tokens are counted at once and the rest as they are read, so a share needs more
// than one sample to be true.
const RECENT_SECONDS = 10;

/** @type {Sample[]} the oldest is first */
export const samples = [];

export function clock() {
  return Date.now() / 1000;
}

/**
 * Counters begin again with each model and each server.
 * @param {Status} before
 * @param {Status} now
 */
function continues(before, now) {
  return (
    now.seconds >= before.seconds &&
    now.model?.name === before.model?.name &&
    Object.entries(now.counters).every(([name, count]) => count >= before.counters[name])
  );
}

/** @param {Status} status */
function record(status) {
  const at = clock();
  // A hidden tab does not poll, and what was done meanwhile is not the work of this second.
  const last = samples.at(-1);
  const before = last && last.at > at - RECENT_SECONDS ? last.status : status;
  const base = continues(before, status) ? before : null;
  const lately = base ? samples.filter((sample) => sample.at > at - RECENT_SECONDS) : [];
  /** @type {Sample} */
  const sample = { at, seconds: status.seconds - before.seconds, status, gained: {}, recent: {} };
  for (const [name, count] of Object.entries(status.counters)) {
    sample.gained[name] = count - (base?.counters[name] ?? 0);
    sample.recent[name] = [...lately, sample].reduce(
      (sum, { gained }) => sum + (gained[name] ?? 0),
      0,
    );
  }
  samples.push(sample);
  while (samples[0].at < at - KEPT_SECONDS) samples.shift();
}

subscribe((status, connection) => {
  if (status && connection === "online") record(status);
});

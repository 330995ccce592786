// What is plotted, and how it follows from a sample. A value of null is a gap: an idle engine has no
// speed, which is not a speed of 0.

import {
  formatBytes,
  formatCompact,
  formatCount,
  formatPercent,
  formatSpeed,
} from "../shared/format.js";

/**
 * @typedef {import("./history.js").Sample} Sample
 * @typedef {import("./history.js").Counters} Counters
 * @typedef {import("../shared/status.js").Status} Status
 *
 * @typedef {object} Series
 * @property {string} label
 * @property {1 | 2 | 3 | 4} colour
 * @property {(sample: Sample) => number | null} value
 * @property {(status: Status) => boolean} [applies] always, if it is not given
 * @property {(sample: Sample) => string} [text] if it is not the measure's format of the value
 *
 * @typedef {object} Measure
 * @property {string} title
 * @property {Series[]} series
 * @property {(value: number) => string} format
 * @property {(value: number) => string} tick
 * @property {(peak: number, status: Status) => number} top of the axis
 * @property {(status: Status) => string} note
 */

const TIERS = /** @type {const} */ ([
  { tier: "gpu", label: "GPU", colour: 1, found: ["experts_on_gpu"] },
  { tier: "ram", label: "RAM", colour: 2, found: ["experts_in_ram"] },
  { tier: "disk", label: "Disk", colour: 3, found: ["experts_read_ahead", "experts_missed"] },
]);
const ALL_EXPERTS = TIERS.flatMap(({ found }) => found);
const NO_EXPERTS = "This is for a mixture of experts that is too large for the GPU or for memory.";

/**
 * @param {Counters} counters
 * @param {readonly string[]} names
 */
function sum(counters, names) {
  return names.reduce((total, name) => total + (counters[name] ?? 0), 0);
}

/**
 * The next number whose half is round too.
 * @param {number} value
 */
function roundUp(value) {
  const power = 10 ** Math.floor(Math.log10(Math.max(value, 1)));
  return power * ([1, 2, 3, 4, 6, 8].find((step) => step * power >= value) ?? 10);
}

/**
 * @param {Status} status
 * @param {string} name
 */
function memoryOf(status, name) {
  return status.memory.find(({ tier }) => tier === name);
}

/**
 * @param {readonly string[]} part
 * @param {readonly string[]} whole
 * @returns {Series["value"]}
 */
function shareOf(part, whole) {
  return ({ gained, recent }) =>
    sum(gained, whole) > 0 ? sum(recent, part) / sum(recent, whole) : null;
}

const asShare = { format: formatPercent, tick: formatPercent, top: () => 1 };

/**
 * @param {string} title
 * @param {Series["colour"]} colour
 * @param {string} tokens a counter
 * @param {string} seconds the counter of the time that they took
 * @param {string} verb
 * @returns {Measure}
 */
function speed(title, colour, tokens, seconds, verb) {
  const rate = (/** @type {Counters} */ counts) => {
    return counts[tokens] > 0 && counts[seconds] > 0 ? counts[tokens] / counts[seconds] : null;
  };
  return {
    title,
    series: [{ label: title, colour, value: ({ gained }) => rate(gained) }],
    format: formatSpeed,
    tick: formatCompact,
    top: (peak) => roundUp(peak || 100),
    note({ counters }) {
      const mean = rate(counters);
      if (mean === null) return `No tokens ${verb} yet`;
      return `${formatCompact(counters[tokens])} tokens ${verb}, at ${formatSpeed(mean)}`;
    },
  };
}

/**
 * @param {string} title
 * @param {Series["colour"]} colour
 * @param {string} part a counter
 * @param {string[]} whole
 * @param {string} things what the whole counts
 * @returns {Measure}
 */
function share(title, colour, part, whole, things) {
  return {
    ...asShare,
    title,
    series: [{ label: title, colour, value: shareOf([part], whole) }],
    note({ counters }) {
      const total = sum(counters, whole);
      if (!total) return `No ${things} yet`;
      return `${formatPercent(counters[part] / total)} of ${formatCompact(total)} ${things} so far`;
    },
  };
}

/** @type {Measure} */
const slots = {
  title: "Slots and queue",
  series: [
    {
      label: "Running",
      colour: 1,
      value: ({ status }) => status.running,
      text: ({ status }) => `${status.running} of ${status.model?.slots ?? 0}`,
    },
    { label: "Waiting", colour: 2, value: ({ status }) => status.waiting },
  ],
  format: formatCount,
  tick: formatCount,
  top: (peak, { model }) => 2 * Math.ceil(Math.max(peak, model?.slots ?? 1) / 2),
  note: () => "Replies wait when slots or context run out",
};

/** @type {Measure} */
const context = {
  ...asShare,
  title: "Context in use",
  series: [{ label: "Context", colour: 4, value: ({ status }) => status.pool_share }],
  note: ({ model }) => (model ? `Replies share ${formatCount(model.context)} tokens` : ""),
};

/** @type {Measure} */
const memory = {
  ...asShare,
  title: "Memory",
  series: TIERS.map(({ tier, label, colour }) => ({
    label,
    colour,
    applies: (status) => Boolean(memoryOf(status, tier)),
    value({ status }) {
      const held = memoryOf(status, tier);
      return held?.total ? held.bytes / held.total : null;
    },
    text({ status }) {
      const { bytes = 0, total = 0 } = memoryOf(status, tier) ?? {};
      return `${formatBytes(bytes)} of ${formatBytes(total)}`;
    },
  })),
  note: () => "What Hearth holds in each tier",
};

/** @type {Measure} */
const hits = {
  ...asShare,
  title: "Hit rate",
  series: TIERS.map(({ label, colour, found }) => ({
    label,
    colour,
    applies: ({ counters }) => sum(counters, found) > 0,
    value: shareOf(found, ALL_EXPERTS),
  })),
  note({ counters }) {
    if (!sum(counters, ALL_EXPERTS)) return NO_EXPERTS;
    const fromDisk = sum(counters, TIERS[2].found);
    if (!fromDisk) return "Where each expert was found";
    return `${formatPercent(counters.experts_read_ahead / fromDisk)} of those on disk were read ahead`;
  },
};

/**
 * @param {string} label
 * @param {Series["colour"]} colour
 * @param {string} bytes a counter
 * @returns {Series}
 */
function flow(label, colour, bytes) {
  return {
    label,
    colour,
    applies: ({ counters }) => counters[bytes] > 0,
    value: ({ gained, seconds }) =>
      gained[bytes] > 0 && seconds > 0 ? gained[bytes] / seconds : null,
  };
}

/** @type {Measure} */
const traffic = {
  title: "Traffic",
  series: [flow("To the GPU", 1, "bus_bytes"), flow("From disk", 3, "disk_bytes")],
  format: (bytes) => `${formatBytes(bytes)}/s`,
  tick: (bytes) => formatBytes(bytes).replace(".0", ""),
  top: (peak) => 2 ** Math.ceil(Math.log2(Math.max(peak, 2 ** 21))),
  note: ({ counters }) =>
    sum(counters, ALL_EXPERTS) ? "Experts that moved between tiers" : NO_EXPERTS,
};

export const MEASURES = [
  speed("Decoding speed", 1, "picked_tokens", "decode_seconds", "written"),
  speed("Prompt speed", 2, "read_tokens", "read_seconds", "read"),
  slots,
  share("Prefix reuse", 2, "reused_tokens", ["reused_tokens", "read_tokens"], "prompt tokens"),
  share("Draft acceptance", 3, "accepted_tokens", ["drafted_tokens"], "drafted tokens"),
  context,
  memory,
  hits,
  traffic,
];

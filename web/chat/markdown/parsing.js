// The page's side of the worker. No text may hold up the others, however hard it is to parse.

/**
 * @typedef {object} Client
 * @property {(answer: {patches: string[], milliseconds: number}) => void} receive
 * @property {() => void} giveUp its text cannot be parsed
 * @property {() => void} startOver the worker has forgotten its text
 */

const PATIENCE_MS = 10_000;

/** @type {Map<number, Client>} */
const clients = new Map();
/** The ids that wait for an answer, in the order in which they get it. @type {number[]} */
let waiting = [];
let nextId = 0;
let watchdog = 0;
/** Null if it could not be fetched. @type {Worker | null} */
let worker = startWorker();

/** @param {Client} client */
export function register(client) {
  clients.set(nextId, client);
  return nextId++;
}

/** @param {number} id */
export function release(id) {
  clients.delete(id);
  worker?.postMessage({ id });
}

/**
 * @param {number} id
 * @param {{text: string, growing: boolean}} source
 */
export function parse(id, source) {
  worker ??= startWorker();
  worker.postMessage({ id, ...source });
  if (waiting.push(id) === 1) watch();
}

function startWorker() {
  const started = new Worker(new URL("worker.js", import.meta.url), { type: "module" });
  started.addEventListener("message", ({ data }) => {
    if (started !== worker) return;
    waiting.shift();
    watch();
    if (data.patches) clients.get(data.id)?.receive(data);
    else clients.get(data.id)?.giveUp();
  });
  started.addEventListener("error", () => started === worker && abandonWorker(waiting));
  return started;
}

function watch() {
  clearTimeout(watchdog);
  if (waiting.length) watchdog = setTimeout(abandonWorker, PATIENCE_MS, waiting.slice(0, 1));
}

/** @param {number[]} culprits */
function abandonWorker(culprits) {
  worker?.terminate();
  worker = null;
  waiting = [];
  watch();
  for (const [id, client] of clients) {
    if (culprits.includes(id)) client.giveUp();
    else client.startOver();
  }
}

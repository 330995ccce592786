// Requests to the server, with its key.

import { askText } from "./dialog.js";
import { recall, remember } from "./preferences.js";

export class ApiError extends Error {
  /**
   * @param {string} message
   * @param {number} status HTTP's, or 0 if the server was not reached
   * @param {string} [code]
   */
  constructor(message, status, code = "") {
    super(message);
    this.status = status;
    this.code = code;
  }
}

/** @type {Promise<boolean> | null} */
let keyQuestion = null;
let keyDeclined = false;

export function apiKey() {
  return recall("key");
}

/** Requests that are refused together share one dialog. Resolves to whether a key was given. */
export function askForKey() {
  keyQuestion ??= askText({
    title: "This server needs its API key",
    message: apiKey()
      ? "The server did not accept that key. Try again."
      : "It is the key that Hearth was started with. This browser will remember it.",
    label: "API key",
    action: "Unlock",
    secret: true,
    pattern: "\\s*[!-~]([ -~]*[!-~])?\\s*",
  }).then((key) => {
    keyQuestion = null;
    keyDeclined = key === null;
    if (key !== null) remember("key", key);
    return key !== null;
  });
  return keyQuestion;
}

/**
 * A GET, or with a body a POST of JSON. Throws an ApiError unless it succeeds or is aborted.
 * @param {string} path
 * @param {{body?: unknown, signal?: AbortSignal}} [options]
 * @returns {Promise<Response>}
 */
export async function request(path, { body, signal } = {}) {
  for (;;) {
    const key = apiKey();
    const headers = new Headers(key ? { Authorization: `Bearer ${key}` } : {});
    const posts = body !== undefined;
    if (posts) headers.set("Content-Type", "application/json");
    const response = await fetch(path, {
      method: posts ? "POST" : "GET",
      body: posts ? JSON.stringify(body) : null,
      cache: "no-store",
      headers,
      signal,
    }).catch((error) => {
      throw signal?.aborted ? error : new ApiError("The server cannot be reached.", 0);
    });
    if (response.ok) return response;
    if (response.status === 401) {
      // Polling must not bring back a dialog that was just dismissed.
      const mayAsk = posts || !keyDeclined;
      if (key !== apiKey() || (mayAsk && (await askForKey()))) continue;
    }
    const error = (await response.json().catch(() => null))?.error;
    const message = error?.message ?? `The server answered with status ${response.status}.`;
    throw new ApiError(String(message), response.status, String(error?.code ?? ""));
  }
}

/**
 * @param {string} path
 * @param {AbortSignal} [signal]
 * @returns {Promise<any>}
 */
export async function get(path, signal) {
  return (await request(path, { signal })).json();
}

/**
 * @param {string} path
 * @param {unknown} [body]
 * @param {AbortSignal} [signal]
 * @returns {Promise<any>}
 */
export async function post(path, body = {}, signal) {
  return (await request(path, { body, signal })).json();
}

// The buttons that several parts of the view have.

import { messageOf } from "../shared/format.js";
import { latestStatus } from "../shared/status.js";
import { toast } from "../shared/toast.js";

/**
 * @typedef {import("./lasting.js").Action} Action
 * @typedef {import("./library.js").Library} Library
 */

/** @param {Promise<unknown>} work */
export function reportFailure(work) {
  return work.catch((error) => toast(messageOf(error), "error"));
}

/** @type {Action} */
export const openChat = { label: "Chat", icon: "chat", run: () => location.assign("#/chat") };

/**
 * @param {Library} library
 * @param {string} name an installed model's
 * @returns {Action | null}
 */
export function useModel(library, name) {
  const loaded = latestStatus()?.model;
  if (name === loaded?.name) return loaded.chats ? { ...openChat, about: `with ${name}` } : null;
  return {
    label: loaded ? "Switch" : "Load",
    about: loaded ? `to ${name}` : name,
    kind: loaded ? "" : "primary",
    waits: library.isChanging,
    run: () => library.load(name),
  };
}

/**
 * @param {Library} library
 * @param {import("../shared/status.js").Download} download
 * @returns {Action}
 */
export function pauseOrResume(library, { name, state }) {
  if (state === "running" || state === "queued") {
    return {
      label: "Pause",
      icon: "pause",
      about: name,
      run: () => reportFailure(library.pause(name)),
    };
  }
  const run = () => reportFailure(library.download(name));
  if (state === "failed") return { label: "Retry", icon: "refresh", about: name, run };
  return { label: "Resume", icon: "play", about: name, run };
}

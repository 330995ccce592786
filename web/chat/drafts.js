// What has been typed and not sent. Each tab has its own, and a new tab starts with the latest.

import { recall, remember } from "../shared/preferences.js";

/** @param {string} draft a conversation's id, or "new" */
export function loadDraft(draft) {
  try {
    return sessionStorage.getItem(`hearth.draft.${draft}`) ?? recall(`draft.${draft}`);
  } catch {
    return recall(`draft.${draft}`);
  }
}

/**
 * @param {string} draft
 * @param {string} text
 */
export function saveDraft(draft, text) {
  remember(`draft.${draft}`, text);
  try {
    // If the storage is full, an older text must not stay behind.
    sessionStorage.removeItem(`hearth.draft.${draft}`);
    sessionStorage.setItem(`hearth.draft.${draft}`, text);
  } catch {
    // What `remember` has kept will do.
  }
}

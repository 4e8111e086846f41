// Keeping in touch with the server and with other tabs, and the one message when that fails.

import { AWAY, Refusal } from "./api.js";
import { $, setText } from "./dom.js";

const CHECK_MS = 3000;
const RECHECK_MS = 1000;

export const showTrouble = (message) => setText($("trouble"), message);

export class Watch {
  failure = null;
  #tabs = new BroadcastChannel(`glmstream ${location.pathname}`);
  #timer;
  #catchUp;
  #onchange;

  // `catchUp(routine)` loads what has changed. A routine check has no reason to expect anything.
  constructor(catchUp, onchange) {
    [this.#catchUp, this.#onchange] = [catchUp, onchange];
    this.#tabs.onmessage = () => this.check();
    document.onvisibilitychange = () => document.hidden || this.check();
  }

  // Resolves to whether it worked. `onInvalid` shows a refusal of the input beside that input.
  attempt = async (action, onInvalid = showTrouble) => {
    const refusal = await refusalOf(action);
    (refusal?.status === 400 ? onInvalid : showTrouble)(refusal?.message ?? "");
    this.#tabs.postMessage("changed");
    this.check();
    return !refusal;
  };

  async check(routine = false) {
    const refusal = await refusalOf(() => this.#catchUp(routine && !this.failure));
    const outdated = [AWAY, this.failure].includes($("trouble").textContent);
    if (refusal || outdated) showTrouble(refusal?.message ?? "");
    this.failure = refusal?.message;
    clearTimeout(this.#timer);
    const next = () => document.hidden || this.check(true);
    this.#timer = setTimeout(next, refusal ? RECHECK_MS : CHECK_MS);
    this.#onchange();
  }
}

async function refusalOf(action) {
  try {
    await action();
  } catch (error) {
    if (error instanceof Refusal) return error;
    throw error;
  }
}

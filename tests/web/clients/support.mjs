import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";

// A browser would resolve the recipes' paths, and send its credentials.
const plainFetch = fetch;
export const network = { posted: [], cutAt: null };
globalThis.fetch = async (path, options = {}) => {
  const headers = new Headers(options.headers);
  headers.set("x-user", "ann");
  if (options.body) network.posted.push(options.body);
  const response = await plainFetch(process.env.BACKEND + path, { ...options, headers });
  if (!network.cutAt || !options.body) return response;
  const [kept] = (await response.text()).split(`data: {"type":"${network.cutAt}"`);
  network.cutAt = null;
  return new Response(kept, response);
};

export const PHOTO = "A".repeat(100_000);
export const REASONING = "Think 想\n carefully. ";
export const newId = () => randomUUID();

const json = async (url, method) => (await fetch(url, { method })).json();
export const spy = (id) => json(`/spy/${id}`);
export const openGate = (id) => json(`/open/${id}`, "POST");
export const stop = (id) => json(`/api/chats/${id}/stop`, "POST");
export const stored = async (id, format) =>
  (await json(`/api/chats/${id}?format=${format}`)).messages;

export async function until(condition) {
  for (let tries = 0; !condition(); tries++) {
    if (tries > 3000) throw new Error(`Never true: ${condition}`);
    await sleep(10);
  }
}

// Requests to the server. Whatever goes wrong becomes a `Refusal` that can be shown as it is.

export const AWAY = "The server cannot be reached. Try again once it is back.";

export class Refusal extends Error {
  constructor(message, status = 0) {
    super(message);
    this.status = status;
  }
}

// A number with more digits than JavaScript holds keeps them: what is approved is what runs.
export const parse = (text) =>
  JSON.parse(text, (_, value, { source } = {}) => {
    const rounded = typeof value === "number" && source?.length > 15 && source !== String(value);
    return rounded ? JSON.rawJSON(source) : value;
  });

// The answer's JSON. A stream of events is left unread, since a run goes on without it.
export async function request(url, body, method = body ? "POST" : "GET") {
  let response, answer;
  try {
    const headers = { "content-type": "application/json" };
    response = await fetch(url, { method, headers, body: body && JSON.stringify(body) });
    if (response.headers.get("content-type")?.includes("json"))
      answer = parse(await response.text());
    else await response.body?.cancel();
  } catch {
    throw new Refusal(AWAY);
  }
  if (response.ok) return answer;
  const reason = answer?.error?.message ?? answer?.error;
  if (!reason && response.status > 501) throw new Refusal(AWAY); // A proxy with nothing behind it.
  throw new Refusal(reason ?? "The server failed. Please try again.", response.status);
}

export const chatUrl = (id) => `api/chats/${encodeURIComponent(id)}`;

// `crypto.randomUUID` is missing on plain http.
export const newId = () =>
  Array.from(crypto.getRandomValues(new Uint32Array(3)), (part) => part.toString(36)).join("");

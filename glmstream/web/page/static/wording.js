// What a card says of its call.

import { parse } from "./api.js";
import { show } from "./reply.js";

const UNKNOWN = "It was started, and may or may not have taken effect.";
const MOST_FIELDS = 50;

// [kind, label, explanation]. `scene` has the reply's outcome, pending calls and decisions.
export function standing(call, scene) {
  if (call.result) return ending(call, scene.outcome === "cancelled");
  if (call.state === "withdrawn" && call.cut) return ["skipped", "not run"];
  if (call.state === "withdrawn") return ["failed", "not run", `It is faulty: ${call.reason}.`];
  const needs = pendingOf(call, scene)?.needs;
  if (needs) return ["asking", needs === "approval" ? "needs your approval" : "needs a result"];
  const paused = scene.outcome === "paused";
  if (scene.outcome && !paused) return ["skipped", "no result"];
  if (call.state === "calling") return ["busy", "calling…"];
  if (call.state === "running") return ["busy", `${call.progress?.slice(0, 200) ?? "running"}…`];
  const decision = decisionOf(call, scene);
  if (!decision) return ["waiting", "waiting"];
  if (!decision.approved) return ["skipped", "denied"];
  return ["waiting", paused ? "approved, waits its turn" : "approved"];
}

function ending({ result, exception }, stopped) {
  switch (result.error_code) {
    case null:
      return ["done", result.edited ? "done, as edited" : "done"];
    case "denied":
      return ["skipped", "denied"];
    case "not_run":
      return ["skipped", "not run", !stopped && resultText(result)];
    case "cancelled":
      return ["skipped", "stopped"];
    case "outcome_unknown":
      return ["unknown", "outcome unknown", `${UNKNOWN}\n${exception ?? ""}`.trim()];
    default:
      return ["failed", "failed", exception];
  }
}

export const pendingOf = ({ id }, scene) => scene.pending.find(({ call }) => call.id === id);
const decisionOf = ({ id }, scene) => scene.decisions.find(({ call_id }) => call_id === id);

const listed = new WeakMap();

// Pairs of a name and a text: the arguments that count if they are known, else the preview.
export function fieldsOf(call, scene) {
  const edited = call.result?.edited ?? decisionOf(call, scene)?.arguments;
  const values = edited ?? pendingOf(call, scene)?.call.arguments ?? call.arguments;
  if (values) {
    const field = ([name, value]) => [name, show(value)];
    if (!listed.has(values)) listed.set(values, Object.entries(values).map(field));
    return listed.get(values);
  }
  const { preview, raw, state } = call;
  if (preview.size && preview.size <= MOST_FIELDS) return [...preview];
  // Without `argument_deltas` only the JSON comes, but its first characters prove nothing.
  return raw.length > (state === "calling" ? 40 : 0) ? [["arguments", raw]] : [];
}

export const isLong = (text) => text.length > 120 || text.includes("\n");

// The one line of a folded card.
export function gist(fields, result) {
  const short = fields.slice(0, 5).filter(([, text], at) => !at || !isLong(text));
  const asked = short.map(([, text]) => text.slice(0, 120)).join(", ");
  return visible(result ? `${asked} → ${brief(resultText(result))}` : asked);
}

function brief(text) {
  try {
    const value = /^[[{]/.test(text) && text.length < 500 && parse(text);
    const item = ([key, inner]) => (Array.isArray(value) ? "" : `${key}: `) + show(inner);
    return (value && Object.entries(value).map(item).join(", ")) || text.slice(0, 200);
  } catch {
    return text;
  }
}

// Without what is for the model alone: an error's envelope, and the line that tells of an edit.
export function resultText({ content, error_code, edited }) {
  const wrapped = error_code && content.startsWith('{"ok":false');
  const text = wrapped ? JSON.parse(content).error : content;
  return edited ? text.slice(text.indexOf("\n") + 1) : text;
}

// Direction marks could make an argument read as something other than what it is.
export const visible = (text) =>
  text.replace(/[\u202a-\u202e\u2066-\u2069]/g, (mark) => `\\u${mark.charCodeAt(0).toString(16)}`);

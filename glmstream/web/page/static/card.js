// One tool call, from its first fragment to its result.

import { DecisionForm } from "./decision.js";
import { Kept, h, icon, setChildren, setText } from "./dom.js";
import { fileList } from "./files.js";
import { LongText } from "./longtext.js";
import { show } from "./reply.js";

const ICONS = {
  busy: "busy",
  waiting: "clock",
  asking: "alert",
  done: "check",
  skipped: "skipped",
  failed: "alert",
};
const UNKNOWN = "It was started, and may or may not have taken effect.";

// [kind, label, explanation]. `scene` is what the round knows: see `RoundView`.
function standing({ id, state, result, progress, exception, reason, cut }, scene) {
  const stopped = scene.outcome === "cancelled";
  if (result) {
    const code = result.error_code;
    if (!code) return ["done", result.edited ? "done, as edited" : "done"];
    if (code === "denied") return ["skipped", "denied"];
    if (code === "not_run") return ["skipped", "not run"];
    if (code === "outcome_unknown")
      return ["failed", "outcome unknown", `${UNKNOWN}\n${exception ?? ""}`.trim()];
    return stopped && code === "cancelled"
      ? ["skipped", "stopped"]
      : ["failed", "failed", exception];
  }
  if (state === "withdrawn")
    return cut ? ["skipped", "not run"] : ["failed", "not run", `The call is faulty: ${reason}.`];
  if (state === "running" && !scene.outcome)
    return ["busy", `${progress?.slice(0, 200) ?? "running"}…`];
  const pending = scene.pending.find(({ call }) => call.id === id);
  if (pending)
    return ["asking", pending.needs === "approval" ? "needs your approval" : "needs a result"];
  if (scene.outcome && scene.outcome !== "paused")
    return ["skipped", state === "running" ? "no result" : "not run"];
  const decision = scene.decisions.find(({ call_id }) => call_id === id);
  if (decision?.approved === false) return ["skipped", "denied"];
  if (decision) return ["waiting", scene.outcome ? "approved, waits its turn" : "approved"];
  return state === "calling" ? ["busy", "calling…"] : ["waiting", "waiting"];
}

export class Card {
  #mark = h("span.mark");
  #gist = h("span.gist");
  #state = h("span.state");
  #fields = h("dl");
  #explanation = h("p.explanation");
  #body = h("div.body");
  #views = new Kept();
  #parts = new Kept();
  #opened;

  // `makeSteps` gives a view for a sub-agent's reply, which has cards of its own.
  constructor(name, makeSteps) {
    const summary = h("summary", this.#mark, h("code", name), this.#gist, this.#state);
    this.node = h("details.card", { ariaLabel: `Call to ${name}` }, summary, this.#body);
    this.makeSteps = makeSteps;
  }

  draw(call, scene) {
    const [kind, label, explanation] = standing(call, scene);
    const pending =
      kind === "asking" && scene.pending.find((waiting) => waiting.call.id === call.id);
    const edited = scene.decisions.find(({ call_id }) => call_id === call.id)?.arguments;
    const fields = fieldsOf(
      call,
      call.result?.edited ?? edited ?? pending?.call?.arguments ?? call.arguments,
    );
    if (this.node.dataset.state !== kind) this.#mark.replaceChildren(icon(ICONS[kind]));
    this.node.dataset.state = kind;
    setText(this.#state, label);
    setText(this.#gist, gist(fields, kind === "done" && ownText(call.result)));
    setText(this.#explanation, explanation ?? "");
    const worthSeeing = call.name === "final_answer" || call.result?.images.length > 0;
    this.#fold(kind === "done" ? worthSeeing : kind !== "skipped");
    this.#drawFields(fields, kind === "busy" && call.state === "calling");

    const part = (key, make) => this.#parts.get(key, make);
    const steps = call.child && part("steps", this.makeSteps);
    steps?.draw(call.child, {
      outcome: kind === "busy" ? null : "answer",
      pending: [],
      decisions: [],
    });
    const form =
      pending &&
      part(pending.approval_id, () => new DecisionForm(pending, this.#fields, scene.decide));
    if (!form) this.#fields.hidden = false;
    const result =
      call.result && kind !== "skipped" && part(call.result.content, () => resultView(call.result));
    const shown = [
      fields.length && this.#fields,
      steps?.node,
      explanation && this.#explanation,
      result,
      form?.node,
    ];
    this.#parts.drawInto(this.#body, shown);
  }

  // Only a change of standing folds or unfolds it, so the reader's own choice lasts.
  #fold(open) {
    if (open !== this.#opened) this.node.open = this.#opened = open;
  }

  #drawFields(fields, growing) {
    const rows = fields.map(([name, text]) => {
      const row = this.#views.get(name, () => {
        const value = new LongText();
        return { value, node: h("div", h("dt", visible(name)), h("dd", value.node)) };
      });
      if (row.text !== text) Object.assign(row, { text, shown: visible(text) });
      row.value.set(row.shown, growing);
      row.node.classList.toggle("block", isLong(text));
      return row.node;
    });
    this.#views.drawInto(this.#fields, rows);
  }
}

const MOST_FIELDS = 50;
const isLong = (text) => text.length > 120 || text.includes("\n");

// The one line of a folded card.
function gist(fields, result) {
  const values = fields.map(([, text]) => text).filter((text, at) => !at || !isLong(text));
  const sides = [
    values
      .slice(0, 5)
      .map((text) => text.slice(0, 120))
      .join(", "),
    result && `→ ${result.slice(0, 200)}`,
  ];
  return visible(sides.filter(Boolean).join(" "));
}

// Pairs of a name and a text: the final arguments if they are known, else the preview.
function fieldsOf({ preview, raw, state }, final) {
  if (final) return Object.entries(final).map(([name, value]) => [name, shown(value)]);
  if (preview.size && preview.size <= MOST_FIELDS) return [...preview];
  // Without `argument_deltas`, only the JSON itself comes.
  return raw.length > 40 || (raw && state !== "calling") ? [["arguments", raw]] : [];
}

const texts = new WeakMap();

function shown(value) {
  if (typeof value !== "object" || !value) return show(value);
  if (!texts.has(value)) texts.set(value, show(value));
  return texts.get(value);
}

// These could make an argument read as something other than what it is.
const visible = (text) =>
  text.replace(/[\u202a-\u202e\u2066-\u2069]/g, (mark) => `\\u${mark.charCodeAt(0).toString(16)}`);

function resultView(result) {
  const { images, ui } = result;
  const box = (text) => {
    const long = new LongText();
    long.set(text);
    return long.node;
  };
  const pictures = images.map((url) => ({ url, name: "Image", media_type: "image/*" }));
  return h(
    "div.result",
    box(ownText(result)),
    ui !== null && box(show(ui)),
    images.length && fileList(pictures),
  );
}

// Without what is there for the model alone: an error's envelope, and the line that tells of an edit.
function ownText({ content, error_code, edited }) {
  const text =
    error_code && content.startsWith('{"ok":false') ? JSON.parse(content).error : content;
  return edited ? text.slice(text.indexOf("\n") + 1) : text;
}

// One tool call, from its first fragment to its result.

import { DecisionForm } from "./decision.js";
import { Kept, h, icon, setText } from "./dom.js";
import { fileList } from "./files.js";
import { LongText } from "./longtext.js";
import { FINAL_ANSWER, show } from "./reply.js";
import { fieldsOf, gist, isLong, pendingOf, resultText, standing, visible } from "./wording.js";

const ICONS = { busy: "busy", waiting: "clock", done: "check", skipped: "skipped" };

export class Card {
  #mark = h("span.mark");
  #gist = h("span.gist");
  #state = h("span.state");
  #fields = h("dl");
  #body = h("div.body");
  #rows = new Kept();
  #parts = new Kept();
  #opened;
  #makeSteps;

  // `makeSteps` gives a view for a sub-agent's reply, which has cards of its own.
  constructor(name, makeSteps) {
    const summary = h("summary", this.#mark, h("code", name), this.#gist, this.#state);
    this.node = h("details.card", { ariaLabel: `Call to ${name}` }, summary, this.#body);
    this.#makeSteps = makeSteps;
  }

  draw(call, scene) {
    const [kind, label, explanation] = standing(call, scene);
    const fields = fieldsOf(call, scene);
    const isAnswer = kind === "done" && call.name === FINAL_ANSWER;
    if (this.node.dataset.state !== kind) this.#mark.replaceChildren(icon(ICONS[kind] ?? "alert"));
    this.node.dataset.state = kind;
    setText(this.#state, label);
    setText(this.#gist, gist(fields, kind === "done" && call.result));
    this.#fold(kind === "done" ? isAnswer || call.result.images.length > 0 : kind !== "skipped");
    this.#drawFields(fields, kind === "busy" && call.state === "calling");

    const part = (key, make) => this.#parts.get(key, make);
    const pending = kind === "asking" && pendingOf(call, scene);
    const form = () => new DecisionForm(pending, scene.decide).node;
    const redundant = isAnswer || (kind === "done" && call.child?.text);
    const result = !redundant && ["done", "failed"].includes(kind) && call.result;
    this.#parts.drawInto(this.#body, [
      fields.length && this.#fields,
      call.child && this.#child(call.child, kind === "busy"),
      explanation && part(`because ${explanation}`, () => h("p.explanation", explanation)),
      result && part("result", () => resultView(result)),
      pending && part(pending.approval_id, form),
    ]);
  }

  // Only a change of standing folds or unfolds it, so the reader's own choice lasts.
  #fold(open) {
    if (open !== this.#opened) this.node.open = this.#opened = open;
  }

  #drawFields(fields, growing) {
    const rows = fields.map(([name, text]) => {
      const row = this.#rows.get(name, () => {
        const value = new LongText();
        return { value, node: h("div", h("dt", visible(name)), h("dd", value.node)) };
      });
      if (row.text !== text) Object.assign(row, { text, shown: visible(text) });
      row.value.set(row.shown, growing);
      row.node.classList.toggle("block", isLong(text));
      return row.node;
    });
    this.#rows.drawInto(this.#fields, rows);
  }

  #child(reply, running) {
    const steps = this.#parts.get("steps", this.#makeSteps);
    steps.draw(reply, { outcome: running ? null : "answer", pending: [], decisions: [] });
    return steps.node;
  }
}

function resultView(result) {
  const texts = [resultText(result), ...(result.ui === null ? [] : [show(result.ui)])];
  const pictures = result.images.map((url) => ({ url, name: "Image", media_type: "image/*" }));
  const boxes = texts.map((text) => new LongText(text).node);
  return h("div.result", ...boxes, pictures.length && fileList(pictures));
}

// The controls of a call that waits: approve, edit or deny it, or give its result.

import { parse } from "./api.js";
import { button, h } from "./dom.js";
import { show } from "./reply.js";

export class DecisionForm {
  node = h("div.decide");
  #problem = h("p.problem", { role: "alert" });
  #pending;
  #decide;

  constructor(pending, decide) {
    [this.#pending, this.#decide] = [pending, decide];
    if (pending.needs === "approval") this.#ask();
    else this.#askForResult();
  }

  #ask() {
    const editable = Object.keys(this.#pending.call.arguments).length;
    this.#show(null, [
      button(".primary", "Approve", () => this.#answer(true)),
      button("", "Deny", () => this.#answer(false)),
      editable && button(".quiet", "Edit", () => this.#edit()),
    ]);
  }

  #edit() {
    const inputs = Object.entries(this.#pending.call.arguments).map(([name, value]) =>
      input(name, value),
    );
    const approve = () => {
      try {
        const edited = Object.fromEntries(inputs.map((field) => field.read()));
        this.#answer(true, inputs.some((field) => field.changed()) ? edited : undefined);
      } catch (error) {
        this.#problem.textContent = error.message;
      }
    };
    this.#show(h("div.editor.arguments", ...inputs.map((field) => field.node)), [
      button(".primary", "Approve", approve),
      button("", "Cancel", () => this.#ask()),
    ]);
  }

  #askForResult() {
    const field = input("result", "");
    const send = () => this.#decide({ call_id: this.#pending.call.id, output: field.read()[1] });
    this.#show(h("div.editor", field.node), [button(".primary", "Send result", send)]);
  }

  #answer(approved, edited) {
    const decision = { approval_id: this.#pending.approval_id, approved, arguments: edited };
    this.#problem.textContent = "";
    this.#decide(decision, (message) => (this.#problem.textContent = message));
  }

  #show(editor, buttons) {
    const hadFocus = this.node.contains(document.activeElement);
    this.#problem.textContent = "";
    this.node.replaceChildren(editor ?? "", this.#problem, h("div.buttons", ...buttons));
    if (hadFocus) this.node.querySelector("textarea, .quiet").focus();
  }
}

// A string is edited as text, and anything else as JSON.
function input(name, value) {
  const box = h("textarea", { value: show(value), rows: 1, spellcheck: false });
  const before = box.value; // A textarea rewrites line ends, so an untouched value is sent as it came.
  const changed = () => box.value !== before;
  const read = () => {
    if (!changed()) return [name, value];
    try {
      return [name, typeof value === "string" ? box.value : parse(box.value)];
    } catch {
      throw new Error(`${name} must be JSON, such as 12.5, true or "text".`);
    }
  };
  return { node: h("label", h("span", name), box), changed, read };
}

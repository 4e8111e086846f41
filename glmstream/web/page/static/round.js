// A user's message and the reply to it, with what can be done to them.

import { Kept, button, copyButton, h, icon, iconButton, isComposing } from "./dom.js";
import { fileList } from "./files.js";
import { Steps } from "./steps.js";

const NOTES = { cancelled: "Stopped.", length: "The answer was cut off at the length limit." };

export class RoundView {
  node = h("article.round");
  #steps = new Steps();
  #parts = new Kept();
  #editor = null;
  #actions;
  #round;
  #place;

  // `actions` has edit, retry, branch and decide.
  constructor(actions) {
    this.#actions = actions;
  }

  // `place` says whether the round is the last, whether the chat is running, and what is pending.
  draw(round = this.#round, place = this.#place) {
    [this.#round, this.#place] = [round, place];
    const { reply, outcome, error, usage, decisions, branches } = round;
    const pending = place.last ? place.pending : [];
    this.#steps.draw(reply, { outcome, pending, decisions, decide: this.#actions.decide });
    const part = (make, ...key) => this.#parts.get(JSON.stringify(key), make);
    const ended = outcome && !pending.length;
    this.#parts.drawInto(this.node, [
      this.#editor ?? part(() => this.#message(), "message"),
      this.#steps.node,
      !outcome &&
        !reply.busy &&
        part(() => h("p.dots", { ariaHidden: "true" }, h("i"), h("i"), h("i")), "dots"),
      !error && NOTES[outcome] && part(() => h("p.note", NOTES[outcome]), "note", outcome),
      error && part(() => this.#error(), "error", error, place.last),
      outcome &&
        (ended || branches.length > 1) &&
        part(() => this.#footer(), "footer", usage, branches, place.running),
    ]);
  }

  #message() {
    const { text, files } = this.#round.message;
    const edit = iconButton("edit", "Edit message", () => this.#edit());
    return h(
      "div.user",
      messageBody(text, files),
      h(
        "div.actions",
        copyButton(() => text),
        edit,
      ),
    );
  }

  #edit() {
    const { message } = this.#round;
    const box = h("textarea", { value: message.text, ariaLabel: "Your message", dir: "auto" });
    const close = () => {
      this.#editor = null;
      this.draw();
      this.node.querySelector('[aria-label="Edit message"]').focus();
    };
    const send = () =>
      (box.value.trim() || message.files.length) && this.#actions.edit(message, box.value);
    box.onkeydown = (event) => {
      const action = { Escape: close, Enter: !event.shiftKey && send }[event.key];
      if (!action || isComposing(event)) return;
      event.preventDefault();
      action();
    };
    this.#editor = h(
      "div.editing",
      box,
      h("div.buttons", button("", "Cancel", close), button(".primary", "Send", send)),
    );
    this.draw();
    box.focus();
  }

  #error() {
    const hopeless = ["filtered", "context_full"].includes(this.#round.error.kind);
    const retry = this.#place.last && !hopeless && button("", "Try again", this.#actions.retry);
    return h(
      "div.error",
      icon("alert"),
      h("p", { role: this.#place.last ? "alert" : null }, this.#round.error.message),
      retry,
    );
  }

  #footer() {
    const { id, message, reply, usage, branches } = this.#round;
    const control = (name, label, action, off) =>
      Object.assign(iconButton(name, label, action), {
        disabled: Boolean(off || this.#place.running),
      });
    const at = branches.indexOf(id);
    const turn = (name, label, to) =>
      control(name, label, () => this.#actions.branch(branches[to]), !branches[to]);
    const count = h("span", `${at + 1} / ${branches.length}`);
    return h(
      "div.actions",
      branches.length > 1 &&
        h(
          "span.branches",
          turn("left", "Previous version", at - 1),
          count,
          turn("right", "Next version", at + 1),
        ),
      reply.text && copyButton(() => this.#round.reply.text),
      control("redo", "Regenerate", () => this.#actions.edit(message, message.text)),
      usage?.total_tokens && usageLabel(usage),
    );
  }
}

export function messageBody(text, files) {
  return h(
    "div.said",
    files.length && fileList(files),
    text && h("p.bubble", { dir: "auto" }, text),
  );
}

function usageLabel({
  prompt_tokens,
  completion_tokens,
  cached_tokens,
  reasoning_tokens,
  estimated,
}) {
  const count = (number, what) => `${number.toLocaleString("en")} ${what}`;
  const title = `${count(cached_tokens, "cached")}, ${count(reasoning_tokens, "thinking")}`;
  const text = `${count(prompt_tokens, "tokens in")}, ${count(completion_tokens, "out")}`;
  return h("span.usage", { title }, estimated ? `about ${text}` : text);
}

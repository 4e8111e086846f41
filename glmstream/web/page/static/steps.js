// The body of a reply: the model's thinking, text and calls, in order.

import { Card } from "./card.js";
import { Kept, h, icon, setText } from "./dom.js";
import { link } from "./files.js";
import { LongText } from "./longtext.js";
import { Markdown } from "./markdown.js";

export class Steps {
  node = h("div.steps");
  #views = new Kept();

  draw(reply, scene) {
    const nodes = reply.parts.flatMap((part, at) => {
      if (part.kind === "step") return this.#step(part, at, scene);
      return this.#views.get(`${at} ${part.text}`, () =>
        h(part.kind === "note" ? "p.note" : "p.bubble", part.text),
      );
    });
    const { sources } = reply;
    if (scene.outcome && sources.size)
      nodes.push(this.#views.get(`${sources.size} sources`, () => sourceList(sources)));
    this.#views.drawInto(this.node, nodes);
  }

  #step({ reasoning, text, calls, open }, at, scene) {
    const growing = open && !scene.outcome && !calls.length;
    const spoken = /\S/.test(text);
    const view = (key, make, ...values) => {
      const kept = this.#views.get(key, make);
      kept.draw(...values);
      return kept.node;
    };
    return [
      reasoning && view(`thinking ${at}`, () => new Thinking(), reasoning, growing && !spoken),
      spoken && view(`text ${at}`, () => new Markdown(), text, growing),
      ...calls.map((call) =>
        view(
          `call ${call.id} ${call.name}`,
          () => new Card(call.name, () => new Steps()),
          call,
          scene,
        ),
      ),
    ];
  }
}

function sourceList(sources) {
  const items = [...sources.values()].map(({ url, title }) => {
    const host = URL.canParse(url) ? new URL(url).hostname.replace(/^www\./, "") : "";
    return h("li", link(url, h("span", title || host || url), title && h("small", host)));
  });
  return h("ul.sources", { ariaLabel: "Sources" }, ...items);
}

class Thinking {
  #label = h("span");
  #text = new LongText();
  node = h("details.thinking", h("summary", this.#label, icon("right")), this.#text.node);
  #growing;

  draw(text, growing) {
    // It folds away once. After that, it is the reader's to open.
    if (growing !== this.#growing) this.node.open = this.#growing = growing;
    setText(this.#label, growing ? "Thinking…" : "Thought");
    this.#text.set(text, growing);
  }
}

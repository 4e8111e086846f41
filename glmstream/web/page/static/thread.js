// The open chat on screen. However fast its events come, it is drawn once a frame.

import { $, Kept, h, setText } from "./dom.js";
import { rendered } from "./markdown.js";
import { RoundView, messageBody } from "./round.js";
import { Follower } from "./scroll.js";

export class Thread {
  #follower = new Follower($("scroller"), $("column"), (pinned) => ($("latest").hidden = pinned));
  #views = new Kept();
  #actions;

  constructor(actions) {
    this.#actions = actions;
    $("latest").onclick = () => this.toEnd();
  }

  toEnd() {
    this.#follower.toEnd();
  }

  // `outgoing` is a message on its way to the server. With `onlyLast`, earlier rounds are as they were.
  draw({ rounds, state, cursor, loaded }, outgoing, onlyLast) {
    const nodes = rounds.map((round) => {
      const view = this.#views.get(round.id, () => new RoundView(this.#actions));
      const last = round === rounds.at(-1);
      if (last || !onlyLast)
        view.draw(round, { last, running: state.running, pending: state.pending });
      return view.node;
    });
    if (outgoing && !rounds.some(({ message }) => message.id === outgoing.id)) {
      nodes.push(
        this.#views.get(outgoing, () =>
          h("div.user.outgoing", messageBody(outgoing.text, outgoing.files)),
        ),
      );
    }
    this.#views.drawInto($("thread"), nodes);
    $("earlier").hidden = !cursor;
    $("welcome").hidden = !loaded || nodes.length > 0;
    setText($("title"), state.title || "New chat");
  }

  // Keeps the reader's place while `load` adds rounds above it.
  async growUpwards(load) {
    const first = $("thread").firstElementChild;
    const top = first.getBoundingClientRect().top;
    await load();
    await new Promise(requestAnimationFrame);
    await rendered();
    $("scroller").scrollTop += first.getBoundingClientRect().top - top;
  }
}

// Plain text of any length, in a box of limited height.
// It is held in pieces, and the browser lays out only those that are in view.

import { h } from "./dom.js";
import { Follower } from "./scroll.js";

const PIECE = 4000;

export class LongText {
  #pieces = h("div");
  node = h("div.long", this.#pieces);
  #text = "";
  #lastStart = 0;
  #follower;

  constructor(text = "") {
    this.set(text);
  }

  // While it grows, the box follows its end.
  set(text, growing = false) {
    if (!growing) this.#follower?.rewind();
    this.#follower = growing ? (this.#follower ?? new Follower(this.node, this.#pieces)) : null;
    if (text === this.#text) return;
    if (text.startsWith(this.#text)) {
      this.#pieces.lastChild?.remove();
    } else {
      this.#pieces.replaceChildren();
      this.#lastStart = 0;
    }
    this.#text = text;
    while (text.length - this.#lastStart > PIECE) {
      const piece = firstPiece(text.slice(this.#lastStart, this.#lastStart + PIECE));
      this.#pieces.append(h("span.piece", piece));
      this.#lastStart += piece.length;
    }
    this.#pieces.append(h("span", text.slice(this.#lastStart)));
  }
}

// Up to the last line end if there is one, and never half of a surrogate pair.
const firstPiece = (text) =>
  text.slice(0, text.lastIndexOf("\n") + 1) || text.replace(/[\ud800-\udbff]$/, "");

// Keeping a growing box at its end, unless the reader has scrolled up.

const NEAR = 24;

export class Follower {
  pinned = true;
  #box;
  #lastTop = 0;
  #observer;

  constructor(box, content, onchange = () => {}) {
    this.#box = box;
    const settle = () => {
      const atEnd = box.scrollHeight - box.scrollTop - box.clientHeight < NEAR;
      if (atEnd || box.scrollTop < this.#lastTop) this.pinned = atEnd;
      this.#lastTop = box.scrollTop;
      onchange(this.pinned);
    };
    box.addEventListener("scroll", settle, { passive: true });
    // What the reader unfolds or edits should open downwards.
    box.addEventListener("click", ({ target }) => {
      if (target.closest("summary, .user button")) this.pinned = false;
    });
    // An observer runs after layout, so following forces none.
    this.#observer = new ResizeObserver(() => {
      settle();
      if (this.pinned) this.toEnd();
    });
    this.#observer.observe(box);
    this.#observer.observe(content);
  }

  // A finished text is read from its start.
  rewind() {
    this.#observer.disconnect();
    if (this.pinned) this.#box.scrollTop = 0;
  }

  toEnd() {
    this.pinned = true;
    this.#box.scrollTop = this.#box.scrollHeight;
    this.#lastTop = this.#box.scrollTop;
  }
}

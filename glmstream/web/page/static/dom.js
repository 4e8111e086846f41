// Making and updating nodes. A string only ever becomes a text node.

export const $ = (id) => document.getElementById(id);

// h("p.note", {title: "Hello"}, "text", node). The properties may be left out.
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag);
  node.classList.add(...classes);
  if (children[0]?.constructor === Object) Object.assign(node, children.shift());
  node.append(...children.filter(Boolean));
  return node;
}

export function icon(name) {
  const make = (tag) => document.createElementNS("http://www.w3.org/2000/svg", tag);
  const svg = make("svg");
  svg.ariaHidden = "true";
  svg.appendChild(make("use")).setAttribute("href", `icons.svg#${name}`);
  return svg;
}

// The second click of a double click would land on whatever the first one put there.
export const singleClick = (action) => (event) =>
  event.detail > 1 ? event.preventDefault() : action(event);

export function button(selector, label, action) {
  return h(`button${selector}`, { type: "button", onclick: singleClick(action) }, label);
}

export function iconButton(name, label, action) {
  const properties = {
    type: "button",
    ariaLabel: label,
    title: label,
    onclick: singleClick(action),
  };
  return h("button.icon", properties, icon(name));
}

export function copyButton(getText, label = "Copy") {
  const node = iconButton("copy", label, async () => {
    const copied = await navigator.clipboard?.writeText(getText()).then(
      () => true,
      () => false,
    );
    node.replaceChildren(icon(copied ? "check" : "close"));
    setTimeout(() => node.replaceChildren(icon("copy")), 1500);
  });
  return node;
}

// Safari ends a composition before its last key goes down, and gives that key the code 229.
export const isComposing = (event) => event.isComposing || event.keyCode === 229;

export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

// Nodes that stay are left in place, so they keep their focus, selection and scroll position.
export function setChildren(parent, nodes) {
  const wanted = new Set(nodes.filter(Boolean));
  for (const child of [...parent.childNodes]) if (!wanted.has(child)) child.remove();
  let next = parent.firstChild;
  for (const node of wanted) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

// What was made for each key, for as long as every redraw asks for that key again.
export class Kept {
  #last = new Map();
  #next = new Map();

  get(key, make) {
    if (!this.#next.has(key)) this.#next.set(key, this.#last.get(key) ?? make());
    return this.#next.get(key);
  }

  drawInto(parent, nodes) {
    setChildren(parent, nodes);
    [this.#last, this.#next] = [this.#next, new Map()];
  }
}

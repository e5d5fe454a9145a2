// Builds elements. A string only ever becomes a text node or an attribute's value, so names stay text.

export const byId = (id) => document.getElementById(id);

const present = (children) => children.flat(Infinity).filter((child) => child || child === 0);

function build(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (name === "style") Object.entries(value).forEach((pair) => node.style.setProperty(...pair));
    else if (value !== undefined) node.setAttribute(name, value);
  }
  node.append(...present(children));
  return node;
}

export const html = (tag, attributes = {}, ...children) => build(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** Replaces a node's children. The keyboard's focus passes to the new child with the same `data-key`. */
export function fill(node, ...children) {
  const key = node.contains(document.activeElement) && document.activeElement.dataset.key;
  node.replaceChildren(...present(children));
  if (key) node.querySelector(`[data-key="${CSS.escape(key)}"]`)?.focus({ preventScroll: true });
}

export const button = (label, onclick, attributes = {}) =>
  html("button", { type: "button", "data-key": label, onclick, ...attributes }, label);

/** A row of buttons of which one is pressed. `options` are [value, label] pairs. */
export function choice(node, options, chosen, choose) {
  const buttons = options.map(([value, label]) =>
    button(label, () => choose(value), { "data-key": String(value), "aria-pressed": value === chosen }),
  );
  node.hidden = buttons.length < 2;
  fill(node, buttons);
  return node;
}

/** Leaves an unchanged list alone, since a refresh would otherwise close it under the user's hand. */
export function options(select, pairs, chosen) {
  const shown = [...select.options].map((option) => [option.value, option.textContent]);
  if (JSON.stringify(shown) !== JSON.stringify(pairs)) {
    fill(
      select,
      pairs.map(([value, label]) => html("option", { value }, label)),
    );
  }
  select.value = chosen;
  return select;
}

export const field = (label, ...controls) => html("label", {}, html("span", {}, label), controls);

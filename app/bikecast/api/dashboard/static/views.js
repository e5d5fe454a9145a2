// The page's views, one shown at a time, and the links between them.

import { address } from "./address.js";
import { byId, fill, html } from "./dom.js";
import { state, update, watch } from "./state.js";

const views = [];

/**
 * Adds a view. Its link stands where its `<section id="view-NAME">` does in index.html.
 *
 * `applies(model)` says whether a model has it. The view's own `watch` reacts only while it is shown, and when it comes
 * into sight, so a hidden view asks nothing of the server. Watch `model` to load again with each refresh.
 */
export function addView(name, label, applies = () => true) {
  views.push({ name, label, applies, node: byId(`view-${name}`) });
  return { watch: (keys, react) => watch([...keys, "view"], () => state.view === name && react()) };
}

/** A model's views, in the page's order. */
export function viewsOf(model) {
  const nodes = [...byId("views").children];
  return nodes.flatMap((node) => views.filter((view) => view.node === node && view.applies(model)));
}

/** A link within the page, which can also be opened in a new tab. */
export function link(label, changes, attributes = {}) {
  const point = ({ currentTarget }) => (currentTarget.href = address(changes));
  const onclick = (event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    update(changes);
  };
  const events = { onclick, onfocus: point, onpointerdown: point };
  return html("a", { href: address(changes), "data-key": JSON.stringify(changes), ...events, ...attributes }, label);
}

watch(["model", "view"], () => {
  for (const { name, node } of views) node.hidden = name !== state.view;
  const offered = state.model ? viewsOf(state.model) : [];
  const current = (name) => ({ "aria-current": name === state.view ? "page" : undefined });
  fill(
    byId("navigation"),
    offered.length > 1 && offered.map(({ name, label }) => link(label, { view: name }, current(name))),
  );
});
watch(["view"], () => {
  scrollTo(0, 0);
  // A link into another view has just been hidden, and the keyboard's place with it.
  if (!document.activeElement.checkVisibility()) byId("navigation").querySelector("[aria-current]")?.focus();
});

// Building elements. Text only ever becomes a text node, so nothing scraped can turn into markup.

export const byId = (id) => document.getElementById(id);

function build(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element[name] = value;
    // The page's policy forbids the style attribute, but not this.
    else if (name === "style") Object.assign(element.style, value);
    else if (value != null) element.setAttribute(name, value);
  }
  element.append(...present(children));
  return element;
}

const present = (children) => children.flat(3).filter((child) => child != null && child !== false && child !== "");

export const h = (tag, attributes = {}, ...children) => build(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

// Touches only the nodes that differ, so that a refresh keeps the selection, the focus and the scroll.
export function show(parent, ...children) {
  const nodes = present(children);
  patch(parent, nodes.map((node) => (node instanceof Node ? node : new Text(node))));
  parent.hidden = !nodes.length;
}

function patch(parent, nodes) {
  nodes.forEach((node, index) => {
    const old = parent.childNodes[index];
    if (!old) parent.append(node);
    else if (!old.cloneNode().isEqualNode(node.cloneNode())) old.replaceWith(node);
    else if (node instanceof Element) {
      old.onclick = node.onclick;
      patch(old, [...node.childNodes]);
    }
  });
  while (parent.childNodes.length > nodes.length) parent.lastChild.remove();
}

// A column is [heading, row => cell, class].
export function table(columns, rows) {
  const head = h("tr", {}, columns.map(([heading, , kind]) => h("th", { class: kind }, heading)));
  const body = rows.map((row) => h("tr", {}, columns.map(([, cell, kind]) => h("td", { class: kind }, cell(row)))));
  return h("div", { class: "scroll" }, h("table", {}, h("thead", {}, head), h("tbody", {}, body)));
}

export const pill = (state) => h("span", { class: `pill ${state}` }, state);

export const muted = (...text) => h("span", { class: "muted" }, text);

// What stands between backticks is a command. One click selects it whole.
export const withCommands = (text) =>
  muted(text.split("`").map((part, index) => (index % 2 ? h("code", { class: "command" }, part) : part)));

export const key = (kind, ...text) => h("span", { class: "key" }, h("i", { class: kind }), text);

export async function get(path, query = {}) {
  // Without the origin, a user name in the page's address would make fetch refuse.
  const url = new URL(`${path}?${new URLSearchParams(query)}`, location.origin + location.pathname);
  const response = await fetch(url, { signal: AbortSignal.timeout(30000) });
  if (!response.ok) throw Object.assign(new Error(await response.text()), { status: response.status });
  return response.json();
}

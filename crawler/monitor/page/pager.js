// Previous and Next for a list that the server gives a page at a time.

import { choose, chosen } from "./address.js";
import { h, muted } from "./dom.js";
import { count } from "./format.js";

export const offsetOf = (list) => Math.max(0, Math.min(parseInt(chosen()[`${list}-from`]) || 0, 1e8));

// `load` shows the list again.
export function pager(list, size, total, load) {
  const offset = offsetOf(list);
  const last = Math.min(total, offset + size);
  const button = (name, to, possible) => {
    const onclick = () => {
      choose({ [`${list}-from`]: Math.max(0, to) });
      load();
    };
    return h("button", { id: `${list}-${name.toLowerCase()}`, onclick, disabled: possible ? null : "" }, name);
  };
  return [
    h("span", { id: `${list}-range` }, muted(total ? `${count(offset + 1)}–${count(last)} of ${count(total)}` : "None match")),
    button("Previous", offset - size, offset > 0),
    button("Next", offset + size, last < total),
  ];
}

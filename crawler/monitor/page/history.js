// The view of a history: its changes, a search, and the item that the address's fragment names.

import { byId, get, h, muted, pill, show, table } from "./dom.js";
import { count, moment, percent } from "./format.js";
import { drawPrices, seconds } from "./price-chart.js";

const PAGE = 100;
const REFRESH = 15000;
const TYPING_PAUSE = 200;

let offset = 0;
let latestAsk = 0;
let typing;

const when = (at) => moment(seconds(at));

// An item that an open run has found is not in the history yet, and has no page.
const link = (row) => (row.item ? h("a", { href: `#${row.item}` }, row.title || row.key) : row.title || row.key);

function growth({ share }) {
  return share != null && h("span", { class: share < 0 ? "fell" : "rose" }, `${share > 0 ? "+" : ""}${percent(share)}`);
}

const CHANGE = [
  ["Change", (row) => pill(row.change)],
  ["Field", (row) => row.field],
  ["Old", (row) => row.old, "number"],
  ["New", (row) => row.new, "number"],
  ["%", growth, "number"],
  ["", (row) => row.low && h("span", { class: "pill fell" }, "all-time low")],
  ["When", (row) => when(row.at)],
];
const ITEM = [["Item", link, "wrap grow"], ["Key", (row) => muted(row.key)]];

// What there is to know about each watch's latest run.
function notes(runs) {
  const latest = runs.filter((run, index) => runs.findIndex((other) => other.watch === run.watch) === index);
  return latest.filter((run) => run.note || run.status === "open").map((run) => {
    const text = run.note || "It was stopped, or is still going. Nothing is marked as gone until it has finished.";
    return h("div", { class: `finding ${run.status === "rejected" ? "gone" : "changed"}` }, h("b", {}, run.job), text);
  });
}

function drawChanges({ label, runs, changes, more, items }) {
  const chosen = byId("run").value;
  const options = runs.map((run) => h("option", { value: run.id }, `${when(run.finished ?? run.started)} ${run.job}`));
  show(byId("run"), h("option", { value: "" }, "All runs"), options);
  byId("run").value = chosen;
  show(byId("store"), label);
  show(byId("notes"), notes(runs));
  show(byId("range"), changes.length > 0 && `${count(offset + 1)} to ${count(offset + changes.length)}`);
  show(byId("changes"), changes.length ? table([...ITEM, ...CHANGE], changes) : h("p", { class: "nothing" }, "No changes"));
  const columns = [...ITEM, ["Price", (row) => row.price, "number"], ["", (row) => row.gone && pill("gone")]];
  show(byId("items"), items.length > 0 && [h("h2", {}, "Items that match"), table(columns, items)]);
  byId("previous").disabled = !offset;
  byId("next").disabled = !more;
}

function drawItem(item) {
  byId("item").hidden = !item;
  if (!item) return;
  const url = /^https?:\/\//.test(item.fields.url ?? "") && h("a", { href: item.fields.url, rel: "noreferrer" }, "Its page");
  show(byId("item-head"), h("h2", {}, item.title || item.key), muted(item.key), item.gone && pill("gone"), url, h("a", { href: "#" }, "Close"));
  drawPrices(byId("price-chart"), item);
  show(byId("item-timeline"), table(CHANGE, item.timeline.toReversed()));
  show(byId("item-fields"), table([["Field", ([name]) => name], ["Now", ([, value]) => value, "wrap"]], Object.entries(item.fields)));
}

async function refresh() {
  const ask = ++latestAsk;
  const id = location.hash.slice(1);
  const filters = Object.fromEntries(["search", "kind", "run"].map((name) => [name, byId(name).value]));
  try {
    const [page, item] = await Promise.all([get("api/history", { ...filters, offset }), id && get("api/history/item", { id })]);
    if (ask !== latestAsk) return;
    drawChanges(page);
    drawItem(item);
    show(byId("alerts"));
  } catch (error) {
    show(byId("alerts"), h("div", { class: "finding warning" }, error.message));
  }
}

function turnTo(start) {
  offset = Math.max(0, start);
  refresh();
}

byId("search").oninput = () => {
  clearTimeout(typing);
  typing = setTimeout(() => turnTo(0), TYPING_PAUSE);
};
byId("kind").onchange = byId("run").onchange = () => turnTo(0);
byId("previous").onclick = () => turnTo(offset - PAGE);
byId("next").onclick = () => turnTo(offset + PAGE);
window.onhashchange = () => refresh().then(() => scrollTo(0, 0));
setInterval(() => document.hidden || refresh(), REFRESH);
refresh();

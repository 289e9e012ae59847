// Each pool's exits, by state.

import { byId, h, key, show, table } from "./dom.js";
import { back, count, percent } from "./format.js";

const STATES = ["free", "leased", "session", "cooling", "quarantined", "dead"];

const bar = (exits) =>
  h("span", { class: "bar" }, STATES.filter((state) => exits[state]).map((state) =>
    h("i", { class: state, title: `${exits[state]} ${state}`, style: { flexGrow: exits[state] } })));

const usable = ({ exits }) => `${count(exits.free + exits.leased + exits.session)} of ${count(exits.total)}`;

function card(pool) {
  const slower = (site) => (site.slowdown >= 1.2 ? `, ${site.slowdown.toFixed(1)}× slower` : "");
  const rows = [
    ...pool.groups.map((group) => ({ ...group, name: `${group.tier} ${group.country}` })),
    ...pool.sites.map((site) => ({ ...site, name: `for ${site.site}${slower(site)}` })),
  ];
  const columns = [
    ["Exits", (row) => row.name, "name"],
    ["", (row) => bar(row.exits), "grow"],
    ["Usable", usable, "number"],
    ["Next back", (row) => back(row.next_back), "number"],
  ];
  const about = `${count(pool.exits.total)} exits · success ${percent(pool.success)} · load ${percent(pool.load)}`;
  return h(
    "section",
    { class: "card" },
    h("h2", {}, `Pool ${pool.name} `, h("small", {}, about)),
    bar(pool.exits),
    h("div", { class: "keys" }, STATES.map((state) => key(state, `${state} `, h("b", {}, count(pool.exits[state]))))),
    table(columns, rows),
  );
}

// The viewed job's pool comes first.
export function showPools(pools, viewed) {
  show(byId("pools"), [...pools].sort((a, b) => (b.name === viewed) - (a.name === viewed)).map(card));
}

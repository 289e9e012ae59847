// The proxy table. The server sorts, filters and pages it, since a pool may be very large.

import { choose, chosen } from "./address.js";
import { byId, get, h, muted, pill, show, table } from "./dom.js";
import { back, count, percent } from "./format.js";
import { offsetOf, pager } from "./pager.js";
import { refusalOf } from "./refusals.js";

const PAGE = 25;
const SORTS = /^-?(label|state|tier|country|back_in|requests|success|latency_ms)$/;
let pools = [];
let detail = null;
let asked = 0;

const reload = () => load().catch(() => {}); // The next refresh says what is wrong.

function change(changes) {
  choose({ "proxy-from": 0, ...changes });
  reload();
}

function columns(sort) {
  const heading = (text, name) => {
    const arrow = { [name]: " ↑", [`-${name}`]: " ↓" }[sort] ?? "";
    const onclick = () => change({ sort: chosen().sort === name ? `-${name}` : name });
    return h("button", { "data-sort": name, onclick }, text + arrow);
  };
  const why = (row) => {
    const sites = row.state === "dead" ? [] : row.quarantined.length ? row.quarantined : row.cooling;
    return [sites.length ? `${sites.join(", ")}: ${row.reason}` : row.reason, " ", refusalOf(row, detail)];
  };
  return [
    [heading("Proxy", "label"), (row) => row.label + (row.slots > 1 ? ` ×${row.slots}` : ""), "name"],
    [heading("State", "state"), (row) => pill(row.state)],
    ["Why", why, "wrap why"],
    [heading("Back in", "back_in"), (row) => back(row.back_in), "number"],
    [heading("Tier", "tier"), (row) => row.tier, "extra"],
    [heading("Country", "country"), (row) => row.country ?? "–", "extra"],
    [heading("Sample", "requests"), (row) => count(row.requests), "number extra"],
    [heading("Success", "success"), (row) => percent(row.success), "number extra"],
    [heading("Latency", "latency_ms"), (row) => (row.requests ? `${count(row.latency_ms)} ms` : "–"), "number extra"],
  ];
}

async function load() {
  const turn = ++asked;
  const { search = "", sort: wanted = "", pool = detail?.job.pool ?? pools[0] } = chosen();
  const sort = SORTS.test(wanted) ? wanted : "";
  const names = [...new Set([...pools, pool])];
  show(byId("proxy-pool"), names.length > 1 && names.map((name) => h("option", { value: name }, name)));
  byId("proxy-pool").value = pool;
  byId("proxy-search").value = search;
  const offset = offsetOf("proxy");
  const { total, rows } = await get("api/proxies", { pool, search, sort, offset, limit: PAGE });
  if (turn !== asked) return;
  if (offset && !rows.length) return change({});
  show(byId("proxy-pager"), pager("proxy", PAGE, total, reload));
  show(byId("proxy-table"), pools.includes(pool) ? table(columns(sort), rows) : muted(`The pool ${pool} has no proxies.`));
}

// The table is of the viewed job's pool, unless the viewer picks another.
export async function showProxies(listed, viewed) {
  [pools, detail] = [listed.map((pool) => pool.name), viewed];
  byId("proxies").hidden = !pools.length;
  if (pools.length) await load();
}

byId("proxy-pool").onchange = (event) => change({ pool: event.target.value });
byId("proxy-search").oninput = (event) => change({ search: event.target.value });

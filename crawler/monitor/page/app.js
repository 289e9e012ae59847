// Asks the monitor for news every two seconds, and says so when there is none to be had.

import { choose, chosen } from "./address.js";
import { byId, get, h, key, muted, show } from "./dom.js";
import { showFailures } from "./failures.js";
import { clock, size } from "./format.js";
import { showJob } from "./job.js";
import { showJobs } from "./jobs.js";
import { showPools } from "./pool.js";
import { showProxies } from "./proxies.js";

const PERIOD = 2000;
// A monitor that is frozen refuses nothing, so silence has to count as well.
const PATIENCE = 3000;
const MISSING = "It may have been deleted, or be in another store. If it is started here, it will appear by itself.";
let jobsShown = 10;
let lastNews = null;
let timer;
let turns = 0;

const alertBox = (level, text, more) => h("div", { class: `finding ${level}` }, h("b", {}, text), muted(more));

function showDown(what, why) {
  document.body.classList.add("stale");
  document.title = `${what} · crawler`;
  show(byId("store"), key("dead", what));
  const age = lastNews ? `The figures below are from ${clock(lastNews)}. ` : "";
  show(byId("alerts"), alertBox("stopped", `${what}: ${why}`, `${age}This page keeps trying.`));
}

function showStore(store) {
  document.body.classList.remove("stale");
  lastNews = Date.now() / 1000;
  show(byId("store"), key("success", `${store.label} · ${store.latency_ms.toFixed(1)} ms · ${size(store.memory)}`));
  show(byId("alerts"), store.warnings.map((warning) => alertBox("warning", warning)));
}

// The job in the address. If there is none, the first one goes there, so that the page stays on it.
async function viewedJob(jobs) {
  if (!chosen().job && jobs.length) choose({ job: jobs[0].name });
  const { job } = chosen();
  try {
    return job ? await get("api/job", { job }) : null;
  } catch (error) {
    if (error.status === 404) return null;
    throw error;
  }
}

async function update(turn) {
  const status = await get("api/status", { limit: jobsShown });
  if (turn !== turns) return;
  if (!status.store.up) return showDown("The store is down", status.store.error);
  const detail = await viewedJob(status.jobs);
  if (turn !== turns) return;
  const { job: name, show: section } = chosen();
  showStore(status.store);
  document.title = name ? `${name} · crawler` : "crawler";
  byId("empty").hidden = status.job_count > 0 || Boolean(name);
  show(byId("missing"), name && !detail && [h("h2", {}, `There is no job named ${name}`), muted(MISSING)]);
  showJob(detail);
  showPools(status.pools, detail?.job.pool);
  showJobs(status, name, () => {
    jobsShown += 50;
    refresh();
  });
  await Promise.all([showFailures(detail), showProxies(status.pools, detail)]);
  if (section) {
    choose({ show: "" });
    byId(section)?.scrollIntoView();
  }
}

function showError(error) {
  const what = { 401: "The monitor wants its token", 503: "The store is down" }[error.status];
  showDown(what ?? "The monitor does not answer", error.message);
}

async function refresh() {
  clearTimeout(timer);
  const turn = ++turns;
  const silence = setTimeout(() => {
    const said = document.body.classList.contains("stale");
    if (turn === turns && !said) showDown("The monitor does not answer", "it or its store is slow, or frozen");
  }, PATIENCE);
  try {
    await update(turn);
  } catch (error) {
    if (turn === turns) showError(error);
  }
  clearTimeout(silence);
  if (turn === turns && !document.hidden) timer = setTimeout(refresh, PERIOD);
}

// A cookie now stands for the token, which need not stay in the address bar.
if (location.search) history.replaceState(null, "", location.pathname + location.hash);
addEventListener("hashchange", () => {
  if (!chosen().show) scrollTo(0, 0);
  refresh();
});
document.addEventListener("visibilitychange", () => document.hidden || refresh());
refresh();

// The chosen job's failed requests: their kinds, a page of them, and how to retry them.

import { choose, chosen } from "./address.js";
import { byId, get, h, muted, show, table, withCommands } from "./dom.js";
import { clock, count } from "./format.js";
import { offsetOf, pager } from "./pager.js";

const PAGE = 10;
let shown = null;
let asked = 0;

const reload = () => load().catch(() => {}); // The next refresh says what is wrong.

function kindsTable(kinds, picked) {
  const button = (kind) => {
    const onclick = () => {
      choose({ kind: kind.key === picked ? "" : kind.key, "failure-from": 0 });
      reload();
    };
    return h("button", { class: "link", "aria-pressed": kind.key === picked, onclick }, kind.name);
  };
  return table([["Kind", button, "wrap"], ["Requests", (kind) => count(kind.count), "number"]], kinds);
}

function howToRetry(job) {
  const idle = !job.nodes.some((node) => node.state === "running");
  const run = idle ? `, then run the job with its -o and settings: \`${job.commands.run}\`` : "";
  return h("p", {}, withCommands(`Queue them again with \`${job.commands.retry}\`${run}`));
}

async function load() {
  const turn = ++asked;
  const { job, failures } = shown;
  const title = h("h2", {}, "Failures ", job.failed > 0 && h("small", {}, count(job.failed)));
  if (!failures.kinds.length) {
    return show(byId("failures"), title, muted(job.failed ? "Their reasons have expired." : "No request has failed."));
  }
  const kind = chosen().kind ?? "";
  const offset = offsetOf("failure");
  const { total, rows } = await get("api/failures", { job: job.name, kind, offset, limit: PAGE });
  if (turn !== asked) return;
  if (!rows.length && (offset || kind)) {
    choose({ kind: total ? kind : "", "failure-from": 0 });
    return load();
  }
  const failure = ({ at, url, reason }) => h("li", {}, muted(clock(at)), ` ${url} `, h("small", {}, reason));
  show(
    byId("failures"),
    title,
    kindsTable(failures.kinds, kind),
    howToRetry(job),
    h("div", { class: "toolbar" }, muted(kind ? "Of the kind picked" : "Of every kind"), pager("failure", PAGE, total, reload)),
    h("ul", { class: "entries" }, rows.map(failure)),
  );
}

export async function showFailures(detail) {
  shown = detail;
  if (detail) return load();
  asked++;
  show(byId("failures"));
}

// The chosen job: how it stands, its findings, its figures, its nodes and its traffic.

import { drawChart } from "./chart.js";
import { byId, h, muted, pill, show, table, withCommands } from "./dom.js";
import { clock, count, moment, percent, rate, size, span } from "./format.js";
import { refusalList } from "./refusals.js";

const sum = (counts) => Object.values(counts).reduce((total, value) => total + value, 0);
const failing = (job) => job.diagnosis.some((finding) => ["failing", "failed_check"].includes(finding.code));

export const running = (job) => job.nodes.filter((node) => node.state === "running").length;

export function standing(job) {
  if (job.state === "running" && !running(job)) return "idle";
  if (failing(job)) return { running: "failing", done: "failed" }[job.state] ?? job.state;
  return job.state;
}

export function showJob(detail) {
  byId("job").hidden = !detail;
  if (!detail) {
    for (const id of ["nodes", "traffic"]) show(byId(id));
    return;
  }
  const { job, history } = detail;
  showHeadline(job);
  showDiagnosis(job);
  showTiles(job);
  drawChart(byId("throughput"), history, ["pages", "items", "attempts"], rate);
  drawChart(byId("success"), history.map((point) => ({ ...point, refused: point.banned })), ["success", "refused"], percent, 1);
  showNodes(job);
  showTraffic(detail);
}

function showHeadline(job) {
  const given = Object.entries(job.arguments).map(([name, value]) => `${name}=${value}`);
  const about = [[job.spider, ...given].join(" "), `started ${moment(job.created)}`, span(job.elapsed), job.reason];
  show(
    byId("headline"),
    h("h2", {}, job.name),
    pill(standing(job)),
    muted(about.filter(Boolean).join(" · ")),
    h("span", { class: "progress" }, progress(job)),
  );
}

function progress(job) {
  const ended = job.done + job.failed;
  if (job.abandoned == null) return muted(`cut short after ${count(ended)}`);
  const known = ended + job.queued + job.in_flight + job.abandoned;
  const part = (kind, requests) => h("i", { class: kind, style: { width: percent(known ? requests / known : 0) } });
  const rest = job.abandoned ? `, ${count(job.abandoned)} left undone` : "";
  return [muted(`${count(ended)} of ${count(known)}${rest}`), h("span", { class: "meter" }, part("done", job.done), part("failed", job.failed))];
}

function showDiagnosis(job) {
  const box = ({ code, level, text, remedy }) =>
    h("div", { class: `finding ${level}`, "data-code": code }, h("b", {}, text), withCommands(remedy));
  show(byId("diagnosis"), job.diagnosis.slice(0, 5).map(box));
}

// Which of its two shares the success is.
function lowerShare({ ended, failed, attempts, good, success }) {
  const ofRequests = ended > 0 && (ended - failed) / ended === success;
  return ofRequests ? `${count(ended - failed)} of ${count(ended)} requests` : `${count(good)} of ${count(attempts)} attempts`;
}

function showTiles(job) {
  const tile = (name, value, note, kind = "") =>
    h("div", { class: `card tile ${kind}` }, muted(name), h("b", {}, value), h("small", {}, note));
  const over = job.finished != null;
  const { recent } = job;
  const lately = over ? "in all" : `last ${span(recent.seconds)}`;
  const unwritten = Math.max(0, ...Object.values(job.undelivered));
  show(
    byId("tiles"),
    tile("Pages a second", rate(job.pages_per_second), over ? "on average" : "last 30 s"),
    tile("Time left", over ? "–" : span(job.seconds_left), over ? `ended ${moment(job.finished)}` : "for known pages"),
    job.abandoned
      ? tile("Left undone", count(job.abandoned), "when it ended")
      : tile("Queued", count(job.queued), `${count(job.in_flight)} in flight`),
    tile("Done", count(job.done), `${count(job.missing)} not found`),
    tile("Items", count(job.items), unwritten ? `${count(unwritten)} not yet written` : `${count(job.dropped)} dropped`),
    tile("Success", percent(recent.success), `${lately}: ${lowerShare(recent)}`, recent.success < 0.5 && recent.success != null ? "bad" : ""),
    tile("Failed", count(job.failed), over ? `${count(job.retries)} retries` : `${lately}: ${count(recent.failed)}`, job.failed ? "bad" : ""),
  );
}

function showNodes(job) {
  const nodes = [
    ["Node", (node) => node.name, "name"],
    ["State", (node) => pill(node.state)],
    ["Per s", (node) => rate(node.rate), "number"],
    ["Served", (node) => percent(node.success), "number"],
    ["Load", (node) => `${node.active}/${node.concurrency}`, "number extra"],
    ["CPU", (node) => `${Math.round(node.cpu * 100)}%`, "number extra"],
    ["Memory", (node) => size(node.memory || null), "number extra"],
  ];
  const event = ({ at, node, kind, detail }) => h("li", {}, muted(clock(at)), ` ${node} ${kind} `, muted(detail));
  show(
    byId("nodes"),
    h("h2", {}, "Nodes ", h("small", {}, `${running(job)} running`)),
    job.nodes.length ? table(nodes, job.nodes) : muted("No reports are kept."),
    h("ul", {}, job.events.slice(-6).reverse().map(event)),
  );
}

function showTraffic(detail) {
  const { job } = detail;
  const groups = [
    ["Through", (group) => `${group.tier} ${group.country}`],
    ["Attempts", (group) => count(sum(group.outcomes)), "number"],
    ["Served", (group) => percent(group.success), "number"],
    ["Refused", (group) => count(group.outcomes.banned), "number"],
    ["Errors", (group) => count(group.outcomes.error), "number"],
    ["Proxy errors", (group) => count(group.outcomes.proxy_error), "number"],
  ];
  const bans = [
    ["Refused by rule", ([rule]) => rule],
    ["Count", ([, bans]) => count(bans), "number"],
  ];
  const cost = (tier) => (tier in job.cost ? `, costing ${job.cost[tier].toFixed(2)}` : "");
  const facts = [
    ...Object.entries(job.bytes).map(([tier, bytes]) => `${tier}: ${size(bytes)}${cost(tier)}`),
    ...Object.entries(job.skipped).map(([cause, skipped]) => `skipped (${cause}): ${count(skipped)}`),
    job.recovered > 0 && `${count(job.recovered)} back after a refusal, in ${span(job.mean_recovery_seconds)} on average`,
  ];
  show(
    byId("traffic"),
    h("h2", {}, "Traffic and refusals"),
    job.attempts ? table(groups, job.traffic) : muted("Nothing has been sent yet."),
    sum(job.bans) > 0 && table(bans, Object.entries(job.bans)),
    detail.refusals.length > 0 && [muted("Refused pages that were kept"), refusalList(detail)],
    h("ul", {}, facts.filter(Boolean).map((fact) => h("li", {}, muted(fact)))),
  );
}

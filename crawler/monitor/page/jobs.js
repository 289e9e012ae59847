// The jobs to choose from: a menu in the header, and a table.

import { linkToJob } from "./address.js";
import { byId, h, pill, show, table } from "./dom.js";
import { count, moment, rate, span } from "./format.js";
import { running, standing } from "./job.js";

function showMenu({ jobs, job_count: total }, viewed) {
  const menu = byId("job-menu");
  const option = (job) => h("option", { value: job.name }, `${job.name} · ${standing(job)}`);
  const unlisted = viewed && !jobs.some((job) => job.name === viewed);
  const others = total > 1 || (total > 0 && unlisted);
  byId("job-picker").hidden = !others;
  if (!others) return;
  show(byId("job-count"), `${count(total)} job${total === 1 ? "" : "s"}`);
  show(menu, unlisted && h("option", { value: viewed }, viewed), jobs.map(option));
  if (menu.value !== viewed) menu.value = viewed;
}

export function showJobs(status, viewed, showMore) {
  const link = (job) => h("a", { href: linkToJob(job.name), "aria-current": job.name === viewed ? "true" : null }, job.name);
  const figure = (name, kind) => [name, (job) => count(job[name.toLowerCase()]), `number ${kind}`];
  const columns = [
    ["Job", link, "name"],
    ["State", (job) => pill(standing(job))],
    ["Started", (job) => moment(job.created), "extra"],
    ["Diagnosis", (job) => job.diagnosis[0]?.text, "wrap extra"],
    ["Nodes", (job) => count(running(job)), "number extra"],
    figure("Queued", "extra"),
    figure("Done", ""),
    figure("Failed", ""),
    figure("Items", "extra"),
    ["Pages/s", (job) => rate(job.pages_per_second), "number extra"],
    ["Left", (job) => span(job.seconds_left || null), "number extra"],
  ];
  const more = status.job_count > status.jobs.length && h("button", { onclick: showMore }, "Show more");
  const title = h("h2", {}, "Jobs ", h("small", {}, count(status.job_count)));
  show(byId("jobs"), status.job_count > 0 && [title, table(columns, status.jobs), more]);
  showMenu(status, viewed);
}

byId("job-menu").onchange = (event) => (location.hash = linkToJob(event.target.value));
byId("job-count").onclick = () => byId("jobs").scrollIntoView();

// The refused pages that a job keeps, and the links between each and the proxy that got it.

import { linkWith } from "./address.js";
import { h, muted } from "./dom.js";
import { clock } from "./format.js";

// A gateway's exit is its label and a slot.
const proxyOf = (page) => page.exit.replace(/\/\d+$/, "");

const pageLink = (job, page, text) =>
  h("a", { href: `api/kept?${new URLSearchParams({ job: job.name, key: page.key })}`, target: "_blank" }, text);

function proxyLink(job, page) {
  if (!page.exit || page.exit === "direct") return page.exit;
  const href = linkWith({ pool: job.pool, search: proxyOf(page), "proxy-from": 0, show: "proxies" });
  return h("a", { href, class: "proxy" }, page.exit);
}

export function refusalList({ job, refusals }) {
  const entry = (page) =>
    h("li", {}, muted(clock(page.at)), " ", pageLink(job, page, page.url), page.exit && " through ", proxyLink(job, page),
      h("small", {}, page.reason));
  return h("ul", { class: "entries" }, [...refusals].sort((a, b) => b.at - a.at).map(entry));
}

// Few pages are kept, so one with the same reason may have to stand for the proxy's own.
export function refusalOf(row, detail) {
  if (!detail) return null;
  const own = detail.refusals.find((page) => proxyOf(page) === row.label);
  const alike = detail.refusals.find((page) => row.quarantines.some(({ reason }) => reason === page.reason));
  return (own || alike) && pageLink(detail.job, own || alike, own ? "its refused page" : "a page like it");
}

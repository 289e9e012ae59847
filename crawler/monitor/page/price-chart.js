// One item's price over time. A price holds until it changes, so the line goes in steps.

import { h, show, svg } from "./dom.js";
import { moment } from "./format.js";

const HEIGHT = 200;
const [LEFT, RIGHT, TOP, BOTTOM] = [64, 10, 10, 24];

export const seconds = (at) => Date.parse(at) / 1000;

const amount = (value) => value.toLocaleString("en", { maximumFractionDigits: 2 });

// Round values that enclose the prices. They need not start at zero: the point is to see a small change.
function levels(values) {
  const [least, most] = [values.reduce((a, b) => Math.min(a, b)), values.reduce((a, b) => Math.max(a, b))];
  const rough = (most - least || Math.abs(most) || 1) / 3;
  const unit = 10 ** Math.floor(Math.log10(rough));
  const step = unit * [1, 2, 5, 10].find((factor) => factor * unit >= rough);
  const [first, last] = [Math.ceil(least / step) - 1, Math.floor(most / step) + 1];
  return Array.from({ length: last - first + 1 }, (_, index) => (first + index) * step);
}

// A point with no value, as when the item was gone, leaves a gap.
export function drawPrices(parent, { points, until, charted }) {
  const priced = points.filter((point) => point.value != null);
  if (!priced.length) {
    show(parent, h("p", { class: "blank" }, "This item has no price to draw"));
    return;
  }
  const width = Math.max(parent.clientWidth, 240);
  const [start, end] = [seconds(points[0].at), Math.max(seconds(until), seconds(points.at(-1).at))];
  const grid = levels(priced.map((point) => point.value));
  const x = (at) => +(LEFT + ((seconds(at) - start) / (end - start || 1)) * (width - LEFT - RIGHT)).toFixed(1);
  const y = (value) => +(TOP + ((grid.at(-1) - value) / (grid.at(-1) - grid[0])) * (HEIGHT - TOP - BOTTOM)).toFixed(1);

  const steps = points.map((point, index) => {
    if (point.value == null) return "";
    const arrive = points[index - 1]?.value == null ? `M${x(point.at)},${y(point.value)}` : `V${y(point.value)}`;
    return `${arrive}H${index + 1 < points.length ? x(points[index + 1].at) : width - RIGHT}`;
  });
  const rules = grid.map((value) => [
    svg("line", { class: "grid", x1: LEFT, x2: width - RIGHT, y1: y(value), y2: y(value) }),
    svg("text", { x: LEFT - 8, y: y(value) + 4, "text-anchor": "end" }, amount(value)),
  ]);
  const times = [
    svg("text", { x: LEFT, y: HEIGHT - 4 }, moment(start)),
    svg("text", { x: width - RIGHT, y: HEIGHT - 4, "text-anchor": "end" }, moment(end)),
  ];
  const dots = priced.map(({ at, value }) => {
    const tip = svg("title", {}, `${moment(seconds(at))}: ${amount(value)}`);
    return svg("circle", { class: "dot price", cx: x(at), cy: y(value), r: 3.5 }, tip);
  });
  const frame = { viewBox: `0 0 ${width} ${HEIGHT}`, role: "img", "aria-label": `${charted} over time` };
  show(parent, svg("svg", frame, rules, times, svg("path", { class: "line price", d: steps.join("") }), dots));
}

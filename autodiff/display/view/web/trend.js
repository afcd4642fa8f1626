// Gradient sizes on a log scale: as a colour for a node, and as a curve over the turns of a loop.

import { html, svg } from "../../web/dom.js";
import { formatNumber, toNumber } from "../../web/numbers.js";

// How many powers of ten the colours span on either side of 1.
export function decadesOf(scene) {
  const logs = scene.nodes.map((node) => Math.abs(Math.log10(toNumber(node.size ?? 1))));
  return Math.max(2, Math.ceil(Math.max(0, ...logs.filter(Number.isFinite))));
}

export function sizeColour(size, decades) {
  if (Number.isNaN(size) || size === Infinity) return "var(--alarm-wash)";
  const level = Math.max(-1, Math.min(1, Math.log10(size) / decades));
  const end = level < 0 ? "var(--small)" : "var(--large)";
  return `color-mix(in srgb, ${end} ${Math.round(100 * Math.abs(level))}%, var(--node))`;
}

export function sizeLegend(decades) {
  return [`gradient size  1e−${decades}`, html("span.ramp"), `1e${decades}`];
}

export function trendChart(trend) {
  const [width, height, left, top, bottom] = [270, 84, 48, 8, 18];
  const points = trend
    .map(([turn, size]) => [turn, Math.log10(toNumber(size))])
    .filter(([, log]) => Number.isFinite(log));
  if (points.length < 2) return null;
  const logs = points.map(([, log]) => log);
  const low = Math.floor(Math.min(...logs));
  const high = Math.max(low + 1, Math.ceil(Math.max(...logs)));
  const [first, last] = [trend[0][0], trend.at(-1)[0]];
  const x = (turn) => left + ((turn - first) / (last - first)) * (width - left - 4);
  const y = (log) => top + ((high - log) / (high - low)) * (height - top - bottom);
  const label = (text, at, anchor) => svg("text", { ...at, "text-anchor": anchor }, text);
  const chart = svg(
    "svg.trend",
    { width, height, role: "img", "aria-label": "Gradient size at each turn" },
    [low, high].map((log) => [
      svg("line", { x1: left, x2: width - 4, y1: y(log), y2: y(log) }),
      label(formatNumber(10 ** log), { x: left - 5, y: y(log) + 3 }, "end"),
    ]),
    label(`turn ${first}`, { x: left, y: height - 3 }, "start"),
    label(String(last), { x: width - 4, y: height - 3 }, "end"),
    svg("polyline", { points: points.map(([turn, log]) => `${x(turn)},${y(log)}`).join(" ") }),
  );
  return html("figure.card", {}, html("figcaption", {}, "gradient size by turn"), chart);
}

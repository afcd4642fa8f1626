// Small pieces that several panels are made of.

import { fill, html, isPresent, svg } from "../../web/dom.js";
import { fitGrids, termCard } from "./grids.js";
import { mathName, mathNumber, maths, mo } from "./maths.js";
import { isScalar, termOf } from "./references.js";

export function showPane(pane, heading, ...body) {
  fill(pane, html("h2", heading), html("div.body", body));
  fitGrids(pane);
}

export function aside(text) {
  return text ? html("p.aside", text) : null;
}

export function remarksOf({ remarks = [] }) {
  return remarks.map(([tone, text]) => html(`p.${tone}`, text));
}

export function operator(sign) {
  return html("span.operator", sign);
}

export function table(headings, rows) {
  const cells = (tag, texts) => texts.map((text) => html(tag, text));
  const lines = [cells("th", headings), ...rows.map((row) => cells("td", row))];
  return html("table", ...lines.map((line) => html("tr", line)));
}

export function definitions(pairs) {
  return html("dl", ...pairs.map(([term, text]) => [html("dt", term), html("dd", text)]));
}

// "name = number" for scalars, side by side, and a card for each array.
export function termList(doc, terms) {
  const item = (term) =>
    isScalar(term.reference)
      ? html("span.equation", maths(mathName(term), mo("="), mathNumber(term.reference, term)))
      : termCard(doc, term);
  return html("div.cards", terms.map(item));
}

export function valueList(doc, ids, accent, seed) {
  const terms = ids.map((id) => termOf(doc, id, accent, seed));
  return termList(doc, terms);
}

// A gradient as it stands at some step, which may not be its final value.
export function gradientTerm(doc, [id, reference]) {
  return { ...termOf(doc, id, "bar"), reference };
}

// Input fields, laid out in the rows of an array of this shape.
export function fieldGrid(shape, fields, attributes = {}) {
  const style = `grid-template-columns: repeat(${shape.at(-1) ?? 1}, auto)`;
  return html("div.fields", { style, ...attributes }, fields);
}

export function foldNote(node) {
  const advice = isPresent(node.scene)
    ? "Click it to step through them."
    : `They are left out to keep this page small: see ad.view(tape, inside=${node.op}).`;
  return aside(`${node.detail}, folded. ${advice}`);
}

export function notesOn(doc, scene) {
  const isShut = (node) => node.role === "fold" && !isPresent(node.scene);
  const shut =
    "Some folds here cannot be opened, to keep the page small. Click one to see how to get it.";
  return [...doc.notes, ...(scene.nodes.some(isShut) ? [shut] : [])].map(aside);
}

// The size of the gradient of each state variable of a loop, as charts.py has plotted it.
export function trendChart({ curves, more, across, up }) {
  const [left, top, width, height] = [44, 8, 216, 76];
  const label = (text, x, y, anchor) => svg("text", { x, y, "text-anchor": anchor }, text);
  const plot = svg(
    "svg",
    { x: left, y: top, width, height, viewBox: "0 0 100 100", preserveAspectRatio: "none" },
    svg("path.rules", { d: "M0 0H100M0 100H100" }),
    curves.map(({ path }, i) => svg(`path.curve.series-${i}`, { d: path })),
  );
  const chart = svg(
    "svg.trend",
    { width: left + width + 4, height: top + height + 18, role: "img" },
    svg("title", "The norm of the gradient at each iteration, on a log scale"),
    plot,
    [height, 0].map((y, i) => label(up[i], left - 5, top + y + 4, "end")),
    label(across[0], left, top + height + 15, "start"),
    label(across[1], left + width, top + height + 15, "end"),
  );
  const keys = curves.map(({ name, ends }, i) =>
    html(`div.key.series-${i}`, html("b", name), ` ${ends}`),
  );
  const caption = html("figcaption", "gradient norm of the loop's state");
  return html("figure.card.chart", caption, chart, keys, more > 0 && aside(`and ${more} more`));
}

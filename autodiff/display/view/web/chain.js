// One backward step: upstream × local derivative = contribution, and then the running sum.

import { fill, html, isPresent, joined } from "../../web/dom.js";
import { countOf, formatBrief, isScalar } from "../../web/numbers.js";
import { ElementView } from "./elements.js";
import { card } from "./grids.js";
import { Formula, mathName, mathNumber, mathPartial, maths, mo, mrow, termOf } from "./maths.js";
import { andMore, operator, table } from "./pieces.js";

export function backwardStep({ doc, scene }, { node: index, crossing }) {
  const node = scene.nodes[index];
  const outputs = outputsWithGradient(doc, node);
  const kink =
    crossing.kink &&
    html("p.kink", {}, html("b", {}, "No true derivative here: "), `${crossing.kink}.`);
  if (crossing.flows.length > 1) {
    return { body: [flowTable(doc, crossing), kink] };
  }
  const [flow] = crossing.flows;
  const upstream = termOf(doc, outputs[0] ?? node.values[0], "bar");
  const badge = arrivalBadge(flow);
  if (isScalar(crossing.derivative) && isScalar(flow.contribution)) {
    const product = scalarProduct(doc, node, crossing, upstream);
    return { body: [product, html("div.sum", {}, runningSum(doc, flow), badge), kink] };
  }
  const rule = html("div.sum", {}, ruleOf(doc, node, crossing, outputs), badge);
  const elements = new ElementView(doc, node, crossing, upstream);
  if (outputs.length > 1) fill(elements.row, elements.cards.result);
  const sum = isPresent(flow.before) && html("div.cards.one-row", {}, runningSum(doc, flow));
  return {
    tools: elements.jacobianButton(),
    body: [rule, kink, elements.row, elements.readout, sum],
  };
}

export function outputsWithGradient(doc, node) {
  return node.values.filter((id) => isPresent(doc.values[id].gradient));
}

function scalarProduct(doc, node, crossing, upstream) {
  const [flow] = crossing.flows;
  const { name } = doc.values[flow.value];
  const local = isPresent(crossing.local) ? new Formula(doc, node, crossing.local) : null;
  const derivative = mathNumber(crossing.derivative, { tone: "value" });
  const worked = local?.isScalar ? local.withNumbers() : null;
  const addsSomething = worked && worked.textContent !== derivative.textContent;
  const cell = (name, ...pieces) => html(`div.${name}`, {}, maths(pieces));
  const gradient = (x) => mathNumber(x, { tone: "gradient" });
  return html(
    "div.product",
    {},
    ["upstream", "", "local derivative", "", "contribution"].map((word) => html("h3", {}, word)),
    cell("named", mathName(upstream.name, "bar")),
    operator("×"),
    cell("named", mathPartial(upstream.name, name), local && [mo("="), local.withNames()]),
    html("span"),
    html("div.named", {}, html("span.aside", {}, "added to ", maths(mathName(name, "bar")))),
    cell("upstream", gradient(upstream.reference)),
    operator("×"),
    cell("local", addsSomething ? [worked, mo("=")] : null, derivative),
    operator("="),
    cell("contribution", gradient(flow.contribution)),
  );
}

// The op's own rule, or failing that the chain rule in general.
export function ruleOf(doc, node, crossing, outputs) {
  const { name } = doc.values[crossing.flows[0].value];
  const through = (id) => {
    const output = doc.values[id].name;
    return mrow(mathName(output, "bar"), mo("·"), mathPartial(output, name));
  };
  const general = () => [
    joined(outputs.slice(0, 3).map(through), () => mo("+")),
    outputs.length > 3 && [mo("+"), mo("⋯")],
  ];
  const rule = isPresent(crossing.rule)
    ? new Formula(doc, node, crossing.rule).withNames()
    : general();
  return maths(mathName(name, "bar"), mo("+="), rule);
}

function runningSum(doc, { value, before, contribution, total }) {
  const name = mathName(doc.values[value].name, "bar");
  const gradient = (x, tight) => mathNumber(x, { tone: "gradient", tight });
  if (isScalar(total)) {
    const sum = isPresent(before) && [
      gradient(before),
      mo("+"),
      gradient(contribution, true),
      mo("="),
    ];
    return html("span.total", {}, maths(name, mo("="), sum, gradient(total)));
  }
  const tone = { tone: "gradient" };
  return [
    card(doc, "before", before, tone),
    operator("+"),
    card(doc, "contribution", contribution, tone),
    operator("="),
    card(doc, maths(name), total, tone),
  ];
}

function arrivals({ count: [, arrived, expected] }) {
  return `${arrived.toLocaleString("en")} of ${countOf(expected, "contribution")} in`;
}

function arrivalBadge(flow) {
  const [, arrived, expected] = flow.count;
  if (expected === 1) return null;
  return html(`span.badge.${arrived === expected ? "complete" : "partial"}`, {}, arrivals(flow));
}

function flowTable(doc, { flows, more }) {
  const rows = flows.map((flow) => [
    maths(mathName(doc.values[flow.value].name, "bar")),
    formatBrief(doc, flow.contribution),
    formatBrief(doc, flow.total),
    arrivals(flow),
  ]);
  return [table(["", "contribution", "sum so far", ""], rows), andMore(more)];
}

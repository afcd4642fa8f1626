// One backward step: upstream × local derivative = contribution, and then the running sum.

import { html, isPresent, joined } from "../../web/dom.js";
import { ElementView } from "./elements.js";
import { gradientCard, termCard } from "./grids.js";
import { Formula, mathName, mathNumber, mathPartial, maths, mo, wrappable } from "./maths.js";
import { aside, gradientTerm, operator, remarksOf, table } from "./pieces.js";
import { briefOf, isScalar, termOf } from "./references.js";

const MOST_OUTPUTS_WRITTEN = 4;

export function backwardStep({ doc, scene }, step) {
  const node = scene.nodes[step.node];
  const remarks = remarksOf(step);
  if (step.flows.length > 1) return { body: [flowTable(doc, step), remarks] };
  const [flow] = step.flows;
  const badge = progressBadge(flow);
  const hasScalarFactors = step.upstream.every(([, , factor]) => isScalar(factor));
  if (hasScalarFactors && isScalar(flow.contribution)) {
    const product = (step.upstream.length > 1 ? sumOfProducts : scalarProduct)(doc, node, step);
    return { body: [product, html("div.sum", runningSum(doc, flow), badge), remarks] };
  }
  const formula = Formula.of(doc, node, step.rule);
  if (formula?.isScalar && isScalar(flow.contribution)) {
    const forms = [formula.withNumbers(), gradientNumber(flow.contribution)];
    const equalities = forms.map((form) => wrappable(mo("="), form));
    const worked = html("div.worked", ruleOf(doc, node, step), equalities);
    return { body: [worked, html("div.sum", runningSum(doc, flow), badge), remarks] };
  }
  const rule = html("div.sum", ruleOf(doc, node, step), badge);
  const sum = isPresent(flow.before) && html("div.cards", runningSum(doc, flow));
  if (step.upstream.length > 1) {
    const upstream = step.upstream.map((each) => termCard(doc, gradientTerm(doc, each)));
    const result = gradientCard(doc, "contribution", flow.contribution);
    return { body: [rule, remarks, html("div.cards", upstream, operator("→"), result), sum] };
  }
  const elements = new ElementView(doc, node, step);
  const body = [rule, remarks, elements.row, elements.readout, sum];
  return { tools: elements.jacobianButton(), body };
}

function gradientNumber(text, tight) {
  return mathNumber(text, { tone: "gradient", tight });
}

function scalarProduct(doc, node, step) {
  const [{ value, contribution }] = step.flows;
  const [x, y] = [termOf(doc, value, "bar"), gradientTerm(doc, step.upstream[0])];
  const local = Formula.of(doc, node, step.local);
  const derivative = mathNumber(step.upstream[0][2], { tone: "value" });
  const worked = local?.isScalar ? local.withNumbers() : null;
  const addsSomething = worked && worked.textContent !== derivative.textContent;
  const cell = (name, ...pieces) => html(`div.${name}`, wrappable(pieces));
  return html(
    "div.product",
    html("h3", "upstream"),
    cell("named", mathName(y)),
    cell("upstream", gradientNumber(y.reference)),
    [html("span.operator"), operator("×"), operator("×")],
    html("h3", "local derivative"),
    cell("named", mathPartial(y, x), local && [mo("="), local.withNames()]),
    cell("local", addsSomething ? [worked, mo("=")] : null, derivative),
    [html("span.operator"), html("span.operator"), operator("=")],
    html("h3", "contribution"),
    html("div.named", html("span.aside", "added to ", maths(mathName(x)))),
    cell("contribution", gradientNumber(contribution)),
  );
}

// With several outputs, the chain rule has a term for each.
function sumOfProducts(doc, node, step) {
  const product = ([, upstream, factor]) => [
    gradientNumber(upstream, true),
    mo("·"),
    mathNumber(factor, { tone: "value", tight: true }),
  ];
  const numbers = joined(step.upstream.map(product), () => mo("+"));
  const result = gradientNumber(step.flows[0].contribution);
  const rule = ruleOf(doc, node, { ...step, rule: null });
  return html("div.worked", rule, wrappable(mo("="), numbers, mo("="), result));
}

// The op's own rule, or failing that the chain rule in general.
export function ruleOf(doc, node, { flows, upstream, rule }) {
  const x = termOf(doc, flows[0].value, "bar");
  const through = ([id]) => {
    const y = termOf(doc, id, "bar");
    return [mathName(y), mo("·"), mathPartial(y, x)];
  };
  const general = () => [
    joined(upstream.slice(0, MOST_OUTPUTS_WRITTEN).map(through), () => mo("+")),
    upstream.length > MOST_OUTPUTS_WRITTEN && [mo("+"), mo("⋯")],
  ];
  return wrappable(mathName(x), mo("+="), Formula.of(doc, node, rule)?.withNames() ?? general());
}

function runningSum(doc, { value, before, contribution, total }) {
  const name = mathName(termOf(doc, value, "bar"));
  if (isScalar(total)) {
    const addends = () => [gradientNumber(before), mo("+"), gradientNumber(contribution, true)];
    const sum = isPresent(before) && [addends(), mo("=")];
    return html("span.total", wrappable(name, mo("="), sum, gradientNumber(total)));
  }
  return [
    gradientCard(doc, "before", before),
    operator("+"),
    gradientCard(doc, "contribution", contribution),
    operator("="),
    gradientCard(doc, maths(name), total),
  ];
}

function progressBadge({ progress, isComplete }) {
  return progress && html(`span.badge.${isComplete ? "complete" : "partial"}`, progress);
}

function flowTable(doc, { flows, more }) {
  const rows = flows.map((flow) => [
    maths(mathName(termOf(doc, flow.value, "bar"))),
    briefOf(doc, flow.contribution),
    briefOf(doc, flow.total),
    flow.progress,
  ]);
  return [table(["", "contribution", "sum so far", ""], rows), aside(more)];
}

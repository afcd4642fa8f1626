// The panel that explains the current step.

import { html, isPresent } from "../../web/dom.js";
import { backwardStep } from "./chain.js";
import { termCard } from "./grids.js";
import { Formula, mathName, mathNumber, maths, mo, wrappable } from "./maths.js";
import {
  aside,
  foldNote,
  gradientTerm,
  operator,
  remarksOf,
  showPane,
  table,
  termList,
  trendChart,
  valueList,
} from "./pieces.js";
import { isScalar, termOf } from "./references.js";

const MOST_INPUTS = 6;
const NO_TANGENT =
  "No tangent: this is not a float, or it lies beyond an op with no rule for forward mode.";

export function showStep(pane, timeline, position, seed) {
  const step = timeline.steps[position];
  const describe = {
    start: startStep,
    forward: forwardStep,
    seed: seedStep,
    backward: backwardStep,
    end: endStep,
  }[step.kind];
  const { tools, body } = describe(timeline, step, seed);
  const { doc, scene, mode } = timeline;
  const charted = step.kind === "backward" ? scene.nodes[step.node] : step.kind === "end" && scene;
  const chart = mode === "reverse" && doc.charts[charted.chart];
  showPane(
    pane,
    [stepHeading(mode, step), tools],
    html("div.words", body),
    chart && trendChart(chart),
  );
}

export function stepHeading(mode, { kind, heading: [phase, ...route] }) {
  const pieces = route.map((text, i) => (i % 2 ? html("code", text) : text));
  const word = mode === "forward" && kind === "forward" ? "Forward mode" : phase;
  return [html("span.phase", word), html("span.route", pieces)];
}

function startStep({ doc, scene, mode }, step, seed) {
  const ids = scene.nodes.flatMap((node) => (node.op ? [] : node.values)).slice(0, MOST_INPUTS);
  if (mode === "forward") {
    return { body: [aside(doc.seeds[seed].meaning), valueList(doc, ids, "dot", seed)] };
  }
  const hint =
    mode === "ops"
      ? "The backward pass is a program too. Its ops are orange, and each names the forward op that it came from."
      : "Press play, or step with the arrow keys. Click a node to look inside it.";
  return { body: [aside(hint), valueList(doc, ids)] };
}

// result = formula in names = formula in numbers = number.
function worked(doc, node, index, result, seed) {
  const formula = Formula.of(doc, node, index, seed);
  if (isScalar(result.reference) && (!formula || formula.isScalar)) {
    const number = mathNumber(result.reference, result);
    const forms = formula ? [formula.withNames(), formula.withNumbers(), number] : [number];
    const distinct = forms.filter((form, i) => form.textContent !== forms[i + 1]?.textContent);
    const equalities = distinct.map((form) => wrappable(mo("="), form));
    return html("div.worked", maths(mathName(result)), equalities);
  }
  // In a write, the replaced elements are marked in the array before it and after it.
  const marks = (term) =>
    term === result || term.id === node.inputs[0] ? { marked: node.written } : {};
  const cardOf = (term) => termCard(doc, term, marks(term));
  return [
    formula && html("div.worked", wrappable(mathName(result), mo("="), formula.withNames())),
    html("div.cards", formula && [formula.terms.map(cardOf), operator("→")], cardOf(result)),
  ];
}

function forwardStep({ doc, scene, mode }, step, seed) {
  const node = scene.nodes[step.node];
  const [id, ...others] = node.values;
  const notes = [
    remarksOf(step),
    node.role === "fold" && foldNote(node),
    node.role === "backward" && node.detail && aside(`This op comes ${node.detail}.`),
  ];
  if (others.length) {
    const values = valueList(doc, node.values, mode === "forward" ? "dot" : undefined, seed);
    return { body: [values, aside(node.more), notes] };
  }
  const value = termOf(doc, id);
  if (mode !== "forward") return { body: [worked(doc, node, node.formula, value), notes] };
  const tangent = isPresent(doc.values[id].tangents[seed])
    ? worked(doc, node, node.tangent, termOf(doc, id, "dot", seed), seed)
    : aside(NO_TANGENT);
  const scalar = isScalar(value.reference) && worked(doc, node, node.formula, value);
  return { body: [scalar, tangent, notes] };
}

function gradientList(doc, { terms, more }) {
  const gradients = terms.map((term) => gradientTerm(doc, term));
  return [termList(doc, gradients), aside(more)];
}

function seedStep({ doc }, step) {
  return { body: [remarksOf(step), gradientList(doc, step)] };
}

function endStep({ doc, scene, mode }, step, seed) {
  const isWhole = scene.parent === null;
  const results = isWhole ? doc.targets : scene.nodes.at(-1).values;
  const rows = isWhole && doc.seeds[seed]?.costs;
  const costs = rows && html("div.costs", table(["cost of all derivatives", "", ""], rows));
  if (mode === "forward") return { body: [valueList(doc, results, "dot", seed), costs] };
  if (mode === "ops") return { body: valueList(doc, results) };
  const listed = step.terms ? gradientList(doc, step) : valueList(doc, results);
  return { body: [listed, remarksOf(step), costs] };
}

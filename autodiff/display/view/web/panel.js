// The panel that explains the current step.

import { fill, html, isPresent, shrinkToFit } from "../../web/dom.js";
import { countOf, isScalar } from "../../web/numbers.js";
import { backwardStep } from "./chain.js";
import { termCard } from "./grids.js";
import { Formula, mathName, mathNumber, maths, mo, termOf } from "./maths.js";
import { andMore, aside, foldNote, operator, table, termList, valueList } from "./pieces.js";
import { trendChart } from "./trend.js";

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
  const { scene } = timeline;
  const trend =
    step.kind === "backward" ? scene.nodes[step.node].trend : step.kind === "end" && scene.trend;
  const chart = trend && timeline.mode === "reverse" ? trendChart(trend) : null;
  const words = html("div.words", {}, body);
  fill(pane, html("h2", {}, heading(timeline, step), tools), html("div.body", {}, words, chart));
  pane.querySelectorAll(".one-row, .product").forEach(shrinkToFit);
}

export function heading({ scene, mode }, { kind, node: index, tail }) {
  const phase = (word) => html("span.phase", {}, word);
  const code = (text) => html("code", {}, text);
  const node = scene.nodes[index];
  const statement = node && code(`${node.name} = ${node.operation}`);
  if (kind === "start") return phase("Inputs");
  if (kind === "seed") return phase(scene.parent === null ? "Seed" : "Upstream");
  if (kind === "end") return phase("Result");
  if (kind === "backward") {
    return [
      phase("Backward"),
      html("span.route", {}, "through ", statement, " to ", code(scene.nodes[tail].name)),
    ];
  }
  const word =
    node.role === "backward" ? "Backward op" : mode === "forward" ? "Forward mode" : "Forward";
  return [phase(word), html("span.route", {}, statement)];
}

function startStep({ doc, scene, mode }, step, seed) {
  const ids = scene.nodes.filter((node) => !node.op).flatMap((node) => node.values);
  const shown = ids.slice(0, 6);
  if (mode === "forward") {
    const moving = doc.values[doc.seeds[seed]];
    const which = isScalar(moving.value) ? moving.name : `every element of ${moving.name}`;
    const words = `A dot marks a tangent: how fast a value moves when ${which} moves at speed 1.`;
    return { body: [aside(words), valueList(doc, shown, "dot", seed)] };
  }
  const hint =
    mode === "ops"
      ? "The backward pass is a program too. Its ops are orange, and each names the forward op that it came from."
      : "Press play, or step with the arrow keys. Click a node to look inside it.";
  return { body: [aside(hint), valueList(doc, shown)] };
}

// result = formula in names = formula in numbers = number.
function worked(doc, node, index, result, seed) {
  const formula = isPresent(index) ? new Formula(doc, node, index, seed) : null;
  const name = mathName(result.name, result.accent);
  if (isScalar(result.reference) && (!formula || formula.isScalar)) {
    const forms = [
      formula?.withNames(),
      formula?.withNumbers(),
      mathNumber(result.reference, result),
    ];
    const distinct = forms.filter(
      (form, i) => form && form.textContent !== forms[i + 1]?.textContent,
    );
    return html(
      "div.worked",
      {},
      maths(name),
      distinct.map((form) => maths(mo("="), form)),
    );
  }
  const operands = formula ? formula.terms.map((term) => termCard(doc, term)) : [];
  return [
    formula && html("div.worked", {}, maths(name, mo("="), formula.withNames())),
    html("div.cards.one-row", {}, operands, formula && operator("→"), termCard(doc, result)),
  ];
}

function forwardStep({ doc, scene, mode }, step, seed) {
  const node = scene.nodes[step.node];
  const [id, ...others] = node.values;
  const accent = mode === "forward" ? "dot" : undefined;
  const fold = node.role === "fold" && aside(foldNote(node));
  const origin =
    node.role === "backward" &&
    node.detail &&
    aside(`Run by the rule ${node.detail.replace("from", "of")}.`);
  if (others.length) {
    return { body: [fold, valueList(doc, node.values, accent, seed), andMore(node.more)] };
  }
  const value = termOf(doc, id);
  if (mode !== "forward") return { body: [fold, worked(doc, node, node.formula, value), origin] };
  const tangent = isPresent(doc.values[id].tangents[seed])
    ? worked(doc, node, node.tangent, termOf(doc, id, "dot", seed), seed)
    : aside(
        "No tangent: this is not a float, or it lies beyond an op with no rule for forward mode.",
      );
  return {
    body: [fold, isScalar(value.reference) && worked(doc, node, node.formula, value), tangent],
  };
}

function seedStep({ doc, scene }) {
  const seeds = Object.entries(scene.seeds).slice(0, 6);
  const terms = seeds.map(([id, reference]) => ({ ...termOf(doc, id, "bar"), reference }));
  const target = doc.targets.length === 1 ? doc.values[doc.targets[0]].name : "the target";
  const words =
    scene.parent === null
      ? `A bar marks a gradient: the derivative of ${target} by that value. The sweep starts here.`
      : "These gradients have arrived from the ops that ran later.";
  return { body: [aside(words), termList(doc, terms)] };
}

function endStep(timeline, step, seed) {
  const { doc, scene, mode } = timeline;
  const isWhole = scene.parent === null;
  const results = isWhole ? doc.targets : scene.nodes.at(-1).values;
  const costs = isWhole && doc.costs && costTable(doc, seed);
  if (mode === "forward") return { body: [valueList(doc, results, "dot", seed), costs] };
  if (timeline.turn === Infinity) {
    const why =
      mode === "reverse" && !doc.notes.length && aside("No gradient flows through these ops.");
    return { body: [valueList(doc, results), why] };
  }
  const inputs = isWhole ? doc.sources : scene.nodes.filter((n) => !n.op).flatMap((n) => n.values);
  const terms = inputs.slice(0, 8).flatMap((id) => {
    const term = termOf(doc, id, "bar");
    const reference = isWhole
      ? (doc.values[id].gradient ?? "none")
      : timeline.gradientAt(id, Infinity)?.total;
    return isPresent(reference) ? [{ ...term, reference }] : [];
  });
  const soFar = !isWhole && aside("The sums so far, as the sweep leaves this fold.");
  return {
    body: [soFar, termList(doc, terms), isWhole && andMore(doc.sourceCount - inputs.length), costs],
  };
}

function costTable(doc, seed) {
  const { reverse, forward, bySeed, inputs } = doc.costs;
  const row = (name, cost) =>
    cost && [name, countOf(cost[0], "pass", "passes"), countOf(cost[1], "op")];
  const seedName = doc.values[doc.seeds[seed]].name;
  const rows = [
    row("the function itself", [1, doc.ops]),
    row("reverse mode", reverse),
    row("forward mode", forward) ?? ["forward mode", countOf(inputs, "pass", "passes"), ""],
    !forward && row(`forward mode, for ${seedName} alone`, bySeed[seed]),
  ];
  return html("div.costs", {}, table(["cost of all derivatives", "", ""], rows.filter(Boolean)));
}

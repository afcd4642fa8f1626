// All about one node: its value and gradient, its op's attributes, and what it saves for backward.

import { fill, html, isPresent } from "../../web/dom.js";
import { formatBytes } from "../../web/numbers.js";
import { iconButton } from "./controls.js";
import { card } from "./grids.js";
import { andMore, aside, foldNote } from "./pieces.js";
import { trendChart } from "./trend.js";

const ROLE_NOTES = {
  outside: "Computed outside the tape, so the gradient stops here.",
  constant: "A constant: no gradient is taken by it.",
  earlier: "Computed before this fold.",
};

export function showInspector(pane, { doc, scene, mode }, index, seed, onClose) {
  pane.hidden = index === null;
  if (pane.hidden) return fill(pane);
  const node = scene.nodes[index];
  const close = iconButton("close", "Close the inspector", onClose);
  const title = html("code", {}, node.operation ? `${node.name} = ${node.operation}` : node.name);
  const values = node.values.map((id) => {
    const { name, value, gradient, tangents } = doc.values[id];
    const tangent = mode === "forward" ? tangents[seed] : null;
    return html(
      "section",
      {},
      node.values.length > 1 && html("h3", {}, name),
      html(
        "div.cards",
        {},
        card(doc, "value", value),
        isPresent(tangent) && card(doc, "tangent", tangent, { tone: "tangent" }),
        isPresent(gradient) && card(doc, "gradient", gradient, { tone: "gradient" }),
      ),
    );
  });
  const facts = [["dtype", doc.values[node.values[0]].dtype], ...Object.entries(node.attrs ?? {})];
  if (node.op)
    facts.unshift([node.role === "fold" ? "first op" : "op", `${node.label ?? ""} #${node.op}`]);
  if (node.saved && mode !== "ops") facts.push(["saved for backward", savedText(node.saved)]);
  const note = node.role === "fold" ? foldNote(node) : ROLE_NOTES[node.role];
  fill(
    pane,
    html("h2", {}, title, close),
    html(
      "div.body",
      {},
      note && aside(note),
      values,
      andMore(node.more),
      html(
        "dl",
        {},
        facts.map(([name, text]) => [html("dt", {}, name), html("dd", {}, text)]),
      ),
      node.trend && trendChart(node.trend),
    ),
  );
}

function savedText([bytes, ...names]) {
  if (!names.length) return "nothing";
  return `${formatBytes(bytes)}: ${names.slice(0, 4).join(", ")}${names.length > 4 ? ", …" : ""}`;
}

// All about one node: its value and gradient, its op's attributes, and what it saves for backward.

import { fill, html, isPresent } from "../../web/dom.js";
import { iconButton } from "./controls.js";
import { card } from "./grids.js";
import { aside, definitions, foldNote, showPane, trendChart } from "./pieces.js";

const ROLE_NOTES = {
  outside: "Computed outside the tape, so the gradient stops here.",
  constant: "A constant, which gets no gradient.",
  earlier: "Computed before this fold.",
};

export function showInspector(pane, { doc, scene, mode }, index, seed, onClose) {
  pane.hidden = index === null;
  if (pane.hidden) return fill(pane);
  const node = scene.nodes[index];
  const close = iconButton("close", "Close the inspector", onClose);
  const title = html("code", node.operation ? `${node.name} = ${node.operation}` : node.name);
  const values = node.values.map((id) => {
    const { name, value, gradient, tangents } = doc.values[id];
    const cards = [
      ["value", value, "value"],
      ["tangent", mode === "forward" && tangents[seed], "tangent"],
      ["gradient", gradient, "gradient"],
      ["of that, from later ops", node.fromLaterOps?.[id], "gradient"],
    ].map(([words, reference, tone]) => reference && card(doc, words, reference, { tone }));
    const heading = node.values.length > 1 && html("h3", name);
    return html("section", heading, html("div.cards", cards));
  });
  showPane(
    pane,
    [title, close],
    node.role === "fold" ? foldNote(node) : aside(ROLE_NOTES[node.role]),
    isPresent(node.chart) && trendChart(doc.charts[node.chart]),
    values,
    aside(node.more),
    definitions(Object.entries(node.facts)),
  );
}

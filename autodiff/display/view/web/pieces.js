// Small pieces that several panels are made of.

import { html, isPresent } from "../../web/dom.js";
import { countOf, isScalar } from "../../web/numbers.js";
import { termCard } from "./grids.js";
import { mathName, mathNumber, maths, mo, termOf } from "./maths.js";

export function aside(...words) {
  return html("p.aside", {}, words);
}

export function operator(sign) {
  return html("span.operator", {}, sign);
}

export function table(headings, rows) {
  const line = (tag) => (cells) =>
    html(
      "tr",
      {},
      cells.map((cell) => html(tag, {}, cell)),
    );
  return html("table", {}, line("th")(headings), rows.map(line("td")));
}

export function andMore(count) {
  return count > 0 && aside(`and ${count.toLocaleString("en")} more`);
}

// "name = number" for scalars, side by side, and a card for each array.
export function termList(doc, terms) {
  const item = (term) =>
    isScalar(term.reference)
      ? html(
          "span.equation",
          {},
          maths(mathName(term.name, term.accent), mo("="), mathNumber(term.reference, term)),
        )
      : termCard(doc, term);
  return html("div.cards", {}, terms.map(item));
}

export function valueList(doc, ids, accent, seed) {
  const terms = ids.map((id) => termOf(doc, id, accent, seed));
  return termList(doc, terms);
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
  return `${node.detail}, folded. ${advice}`;
}

export function notesOn(doc, scene) {
  const shut = scene.nodes.filter((node) => node.role === "fold" && !isPresent(node.scene));
  const notes = [...doc.notes];
  if (shut.length) {
    const folds = countOf(shut.length, "fold");
    notes.push(
      `${folds} here cannot be opened, to keep the page small. Click one to see how to get it.`,
    );
  }
  return notes.map((note) => aside(note));
}

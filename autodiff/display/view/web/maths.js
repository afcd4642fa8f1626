// MathML: the learner's names, numbers, and the formulas that typeset.py left slots in.

import { mathml } from "../../web/dom.js";
import { formatNumber, isScalar } from "../../web/numbers.js";

const SUPERSCRIPTS = "⁰¹²³⁴⁵⁶⁷⁸⁹";

export const mo = (sign) => mathml("mo", {}, sign);
export const mrow = (...pieces) => mathml("mrow", {}, pieces);
export const maths = (...pieces) => mathml("math", { displaystyle: "true" }, pieces);
const fence = (sign) => mathml("mo", { stretchy: "false" }, sign);

// An accent is "bar" for a gradient or "dot" for a tangent. Final digits become a subscript.
export function mathName(name, accent) {
  const [, stem, digits, turn] = name.match(/^(.*?\D|.*?)(\d*)(?:⁽(.*)⁾)?$/su);
  let written = mathml([...stem].length === 1 ? "mi" : "mtext.word", {}, stem);
  if (accent === "bar") written = mathml("mrow.bar", {}, written);
  if (accent === "dot") written = mathml("mover", { accent: "true" }, written, mo("˙"));
  const below = digits ? mathml("mn", {}, digits) : null;
  const count = turn && [...turn].map((digit) => SUPERSCRIPTS.indexOf(digit)).join("");
  const above = turn ? mathml("mn", {}, `(${count})`) : null;
  const tag = below && above ? "msubsup" : below ? "msub" : above ? "msup" : "mrow";
  return mathml(`mrow.${accent ?? "plain"}-name`, {}, mathml(tag, {}, written, below, above));
}

export function mathNumber(x, { tight = false, tone = "plain" } = {}) {
  const text = formatNumber(x);
  const written = mathml(`mn.${tone}-number`, {}, text);
  return tight && text.includes("−") ? mrow(fence("("), written, fence(")")) : written;
}

export function mathPartial(top, bottom) {
  const partial = (name) => mrow(mathml("mi", { mathvariant: "normal" }, "∂"), mathName(name));
  return mathml("mfrac", {}, partial(top), partial(bottom));
}

// One of the document's formulas, applied to a node.
export class Formula {
  constructor(doc, node, index, seed = 0) {
    Object.assign(this, { doc, node, seed, markup: doc.formulas[index] });
  }

  // What each slot stands for, in order and without repeats.
  get terms() {
    const slots = [...this.parse().querySelectorAll("[data-slot]")];
    const terms = slots.map((slot) => this.term(slot));
    return [...new Map(terms.map((term) => [`${term.id} ${term.accent}`, term])).values()];
  }

  get isScalar() {
    return this.terms.every((term) => isScalar(term.reference));
  }

  withNames() {
    return this.write((term) => mathName(term.name, term.accent));
  }

  withNumbers() {
    return this.write((term) => mathNumber(term.reference, term));
  }

  parse() {
    const root = mathml("mrow");
    root.innerHTML = this.markup;
    return root;
  }

  write(writeTerm) {
    const root = this.parse();
    for (const slot of root.querySelectorAll("[data-slot]")) {
      slot.replaceWith(writeTerm(this.term(slot)));
    }
    return root;
  }

  term(slot) {
    const [role, index, tight] = slot.dataset.slot.split(" ");
    const ids = role === "input" || role === "tangent" ? this.node.inputs : this.node.values;
    const id = role === "value" ? Number(index) : (ids[index] ?? ids[0]);
    const accent = { upstream: "bar", tangent: "dot" }[role];
    return { ...termOf(this.doc, id, accent, this.seed), tight: Boolean(tight) };
  }
}

// A value, or with an accent its gradient or its tangent.
export function termOf(doc, id, accent, seed = 0) {
  const { name, value, gradient, tangents } = doc.values[id];
  const reference = accent === "bar" ? gradient : accent === "dot" ? tangents[seed] : value;
  const tone = { bar: "gradient", dot: "tangent" }[accent] ?? "value";
  return { id, name, accent, tone, reference: reference ?? "?" };
}

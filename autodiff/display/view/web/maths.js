// MathML: names, numbers, and the formulas in which scene_writer.py left slots.

import { fill, html, isPresent, mathml } from "../../web/dom.js";
import { isScalar, termOf } from "./references.js";

export const mo = (sign) => mathml("mo", { form: "infix" }, sign);
const mrow = (...pieces) => mathml("mrow", pieces);
export const maths = (...pieces) => mathml("math", { displaystyle: "true" }, pieces);
const fence = (sign) => mathml("mo", { stretchy: "false" }, sign);

// Python has escaped all the text in this markup.
function parseMaths(markup) {
  const root = mathml("mrow");
  root.innerHTML = markup;
  return root;
}

// An accent goes over the stem of a name, and not over its subscript.
export function mathName({ markup, accent }) {
  const name = parseMaths(markup).firstChild;
  if (!accent) return name;
  const stem = name.querySelector("mi, mtext");
  const accented = accent === "bar" ? mathml("mrow.bar") : mathml("mover", { accent: "true" });
  stem.replaceWith(accented);
  fill(accented, stem, accent === "dot" && mathml("mo", "˙"));
  name.setAttribute("class", `${accent}-name`);
  return name;
}

// Where a number is `tight` against an operator, a negative or complex one needs brackets.
export function mathNumber(text, { tight = false, tone = "plain" } = {}) {
  const written = mathml(`mn.${tone}-number`, text);
  return tight && /[−j]/.test(text) ? mrow(fence("("), written, fence(")")) : written;
}

export function mathPartial(top, bottom) {
  const sign = () => mathml("mi", { mathvariant: "normal" }, "∂");
  const partial = ({ markup }) => mrow(sign(), mathName({ markup }));
  return mathml("mfrac", partial(top), partial(bottom));
}

// Browsers never break MathML, so a long formula is cut before each operator, into pieces that wrap.
export function wrappable(...pieces) {
  const isPlainRow = (piece) => piece.matches("mrow:not([class], :has(> [stretchy=true]))");
  const flatten = (piece) => (isPlainRow(piece) ? [...piece.children].flatMap(flatten) : piece);
  const lines = [[]];
  for (const piece of pieces.flat(Infinity).filter(isPresent).flatMap(flatten)) {
    const previous = lines.at(-1).at(-1);
    const followsOperand =
      previous && (previous.tagName !== "mo" || /[)\]|]/.test(previous.textContent));
    if (piece.matches("mo:not([stretchy])")) {
      piece.setAttribute("form", followsOperand || piece.textContent !== "−" ? "infix" : "prefix");
      if (followsOperand && piece.textContent !== ",") lines.push([]);
    }
    lines.at(-1).push(piece);
  }
  return html("span.formula", ...lines.map((line) => maths(line)));
}

// One of the document's formulas, applied to a node.
export class Formula {
  constructor(doc, node, index, seed = 0) {
    Object.assign(this, { doc, node, seed, markup: doc.formulas[index] });
  }

  static of(doc, node, index, seed) {
    return isPresent(index) ? new Formula(doc, node, index, seed) : null;
  }

  // What each slot stands for, in order and without repeats.
  get terms() {
    const slots = [...parseMaths(this.markup).querySelectorAll("[data-slot]")];
    const terms = slots.map((slot) => this.term(slot));
    return [...new Map(terms.map((term) => [`${term.id} ${term.accent}`, term])).values()];
  }

  get isScalar() {
    return this.terms.every((term) => isScalar(term.reference));
  }

  withNames() {
    return this.write(mathName);
  }

  withNumbers() {
    return this.write((term) => mathNumber(term.reference, term));
  }

  write(writeTerm) {
    const root = parseMaths(this.markup);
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

// A backward step on arrays, element by element: which feed which, and the local Jacobian.

import { fill, html, isPresent, joined, shrinkToFit } from "../../web/dom.js";
import { arrayOf, formatIndex, formatNumber, onLane, sizeOf } from "../../web/numbers.js";
import { card, grid, termCard } from "./grids.js";
import { Formula } from "./maths.js";
import { operator } from "./pieces.js";

const MOST_TERMS_WRITTEN = 8;

export class ElementView {
  constructor(doc, node, crossing, upstream) {
    const [flow] = crossing.flows;
    Object.assign(this, { doc, flow, upstream, feeds: doc.feeds[crossing.feeds] });
    this.name = doc.values[flow.value].name;
    this.readout = html("p.readout");
    this.cards = { upstream: termCard(doc, upstream) };
    const hasFactor = isPresent(crossing.derivative);
    const factors = [];
    if (hasFactor) {
      this.cards.local = card(doc, "local derivative", crossing.derivative);
      factors.push(operator("⊙"), this.cards.local);
    } else if (isPresent(crossing.rule)) {
      const operands = new Formula(doc, node, crossing.rule).terms.filter((term) => !term.accent);
      for (const term of operands) {
        factors.push(termCard(doc, term));
        if (term.id === node.inputs[crossing.partner]) this.cards.partner = factors.at(-1);
      }
    }
    const onPoint = this.feeds && ((element) => this.point(element));
    this.cards.result = card(doc, "contribution", flow.contribution, { tone: "gradient", onPoint });
    this.cards.result.classList.add("contribution");
    const isSummed =
      String(this.shapeOf(flow.contribution)) !== String(this.shapeOf(upstream.reference));
    const sign = operator(hasFactor && !isSummed ? "=" : "→");
    this.row = html("div.cards.one-row", {}, this.cards.upstream, factors, sign, this.cards.result);
    if (this.feeds)
      fill(this.readout, "Point at an element of the contribution to see what feeds it.");
  }

  shapeOf(reference) {
    return arrayOf(this.doc, onLane(reference, 0))?.shape ?? [];
  }

  elementOf(reference, index) {
    return arrayOf(this.doc, reference)?.data[index] ?? reference;
  }

  point(element) {
    const terms = this.feeds[element];
    const upstream = terms.map(([index]) => index);
    const lit = {
      upstream,
      local: upstream,
      partner: terms.map((term) => term[2]),
      result: [element],
    };
    for (const [name, figure] of Object.entries(this.cards)) {
      figure.classList.add("pointed");
      figure.querySelectorAll(".cell").forEach((cell, index) => {
        cell.classList.toggle("lit", lit[name].includes(index));
      });
    }
    const products = terms
      .slice(0, MOST_TERMS_WRITTEN)
      .map(([index, weight]) => [
        html("span.gradient", {}, bracketed(this.elementOf(this.upstream.reference, index))),
        weight === 1 ? null : [" × ", html("span.value", {}, bracketed(weight))],
      ]);
    const place = formatIndex(this.shapeOf(this.flow.contribution), element);
    const total = formatNumber(this.elementOf(this.flow.contribution, element), 4);
    fill(
      this.readout,
      `${this.name}${place} gets `,
      terms.length ? joined(products, () => " + ") : "nothing",
      terms.length > MOST_TERMS_WRITTEN && ` + ${terms.length - MOST_TERMS_WRITTEN} more`,
      terms.length > 0 && [" = ", html("b.gradient", {}, total)],
    );
  }

  jacobianButton() {
    if (!this.feeds) return null;
    const usual = [...this.row.children];
    const button = html("button.chip", { "aria-pressed": "false" }, "Jacobian");
    button.addEventListener("click", () => {
      const isShown = button.ariaPressed !== "true";
      button.ariaPressed = String(isShown);
      this.readout.hidden = isShown;
      fill(this.row, isShown ? this.jacobian() : usual);
      shrinkToFit(this.row);
    });
    return button;
  }

  jacobian() {
    const rows = sizeOf(this.shapeOf(this.upstream.reference));
    const columns = this.feeds.length;
    const data = new Array(rows * columns).fill(0);
    this.feeds.forEach((terms, column) => {
      for (const [row, weight] of terms) data[row * columns + column] = weight;
    });
    const words = `a row for each element of ${this.upstream.name}, a column for each of ${this.name}`;
    const title = html("figcaption", {}, "Jacobian", html("span.shape", {}, words));
    const matrix = grid({ shape: [rows, columns], data }, null, columns <= 12 && rows <= 10);
    return html("figure.card.jacobian", {}, title, matrix);
  }
}

function bracketed(x) {
  const text = formatNumber(x, 4);
  return text.startsWith("−") ? `(${text})` : text;
}

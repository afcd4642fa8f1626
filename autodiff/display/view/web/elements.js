// A backward step on arrays, element by element: which feed which, and the local Jacobian.

import { fill, html, isPresent, joined } from "../../web/dom.js";
import { card, fitGrids, gradientCard, grid, levelsOf, termCard } from "./grids.js";
import { Formula } from "./maths.js";
import { gradientTerm, operator } from "./pieces.js";
import { arrayOf, indexText, indicesOf, onLane } from "./references.js";

const MOST_TERMS_WRITTEN = 8;

export class ElementView {
  constructor(doc, node, step) {
    const [flow] = step.flows;
    const [[, , factor]] = step.upstream;
    const upstream = gradientTerm(doc, step.upstream[0]);
    Object.assign(this, { doc, flow, upstream, jacobian: doc.jacobians[step.jacobian] });
    this.name = doc.values[flow.value].name;
    this.skipped = step.skipped ?? [];
    this.readout = html("p.readout");
    this.cards = { upstream: termCard(doc, upstream, { marked: node.written ?? step.skipped }) };
    const factors = [];
    if (isPresent(factor)) {
      this.cards.local = card(doc, "local derivative", factor, { marked: step.skipped });
      factors.push(operator("⊙"), this.cards.local);
    } else {
      const terms = Formula.of(doc, node, step.rule)?.terms ?? [];
      for (const term of terms.filter((each) => !each.accent)) {
        factors.push(termCard(doc, term));
        if (term.id === node.inputs[this.jacobian?.partner]) this.cards.partner = factors.at(-1);
      }
    }
    this.cards.result = gradientCard(doc, "contribution", flow.contribution, {
      onPoint: this.jacobian && ((element) => this.point(element)),
      marked: step.position === 0 ? node.written : null,
    });
    this.cards.result.classList.add("contribution");
    const isSummed = `${this.shapeOf(flow.contribution)}` !== `${this.shapeOf(upstream.reference)}`;
    const sign = operator(isPresent(factor) && !isSummed ? "=" : "→");
    this.row = html("div.cards", this.cards.upstream, factors, sign, this.cards.result);
    if (this.jacobian)
      fill(this.readout, "Point at an element of the contribution to see what feeds it.");
  }

  shapeOf(reference) {
    return arrayOf(this.doc, onLane(reference, 0))?.shape ?? [];
  }

  elementOf(reference, index) {
    return arrayOf(this.doc, reference)?.cells[index] ?? reference;
  }

  point(element) {
    const { places, cells } = this.jacobian;
    const terms = places.flatMap(([row, column, partner], i) =>
      column === element && !this.skipped.includes(row) ? { row, partner, weight: cells[i] } : [],
    );
    const rows = terms.map((term) => term.row);
    const partners = terms.map((term) => term.partner);
    const lit = { upstream: rows, local: rows, partner: partners, result: [element] };
    for (const [name, figure] of Object.entries(this.cards)) {
      figure.classList.add("pointed");
      figure.querySelectorAll(".cell").forEach((cell, index) => {
        cell.classList.toggle("lit", lit[name].includes(index));
      });
    }
    const products = terms
      .slice(0, MOST_TERMS_WRITTEN)
      .map(({ row, weight }) => [
        html("span.gradient", bracketed(this.elementOf(this.upstream.reference, row))),
        weight === "1" ? null : [" × ", html("span.value", bracketed(weight))],
      ]);
    const place = indexText(indicesOf(this.shapeOf(this.flow.contribution))[element]);
    const total = this.elementOf(this.flow.contribution, element);
    fill(
      this.readout,
      `${this.name}${place} gets `,
      terms.length ? joined(products, () => " + ") : "nothing",
      terms.length > MOST_TERMS_WRITTEN && ` + ${terms.length - MOST_TERMS_WRITTEN} more`,
      terms.length > 0 && [" = ", html("b.gradient", total)],
    );
  }

  jacobianButton() {
    if (!this.jacobian) return null;
    const usual = [...this.row.children];
    const button = html("button.chip.jacobian-button", { "aria-pressed": "false" }, "Jacobian");
    button.addEventListener("click", () => {
      const isShown = button.ariaPressed !== "true";
      button.ariaPressed = String(isShown);
      this.readout.hidden = isShown;
      fill(this.row, isShown ? this.matrix() : usual);
      fitGrids(this.row);
    });
    return button;
  }

  matrix() {
    const { upstream, name, jacobian } = this;
    const rows = indicesOf(this.shapeOf(upstream.reference));
    const columns = indicesOf(this.shapeOf(this.flow.contribution));
    const titles = rows.flatMap((row) =>
      columns.map((column) => `∂${upstream.name}${indexText(row)} / ∂${name}${indexText(column)}`),
    );
    const [cells, levels] = [titles.map(() => "0"), titles.map(() => 0)];
    levelsOf(jacobian).forEach((level, i) => {
      const [row, column] = jacobian.places[i];
      cells[row * columns.length + column] = jacobian.cells[i];
      levels[row * columns.length + column] = level;
    });
    const words = `a row for each element of ${upstream.name}, a column for each of ${name}`;
    const title = html("figcaption", "Jacobian", html("span.shape", words));
    const numbers = grid({ cells, levels, rows, columns, titles, scale: jacobian.scale });
    return html("figure.card.jacobian", title, numbers);
  }
}

function bracketed(text) {
  return /^−|j$/.test(text) ? `(${text})` : text;
}

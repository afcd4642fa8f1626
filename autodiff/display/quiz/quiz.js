// The quiz: a step's numbers stay hidden, and the way on stays shut, until it has been answered.

import { outputsWithGradient, ruleOf } from "../view/web/chain.js";
import { card } from "../view/web/grids.js";
import { Formula, mathName, maths, mo, termOf } from "../view/web/maths.js";
import { heading } from "../view/web/panel.js";
import { fieldGrid, operator, termList } from "../view/web/pieces.js";
import { fill, html, isPresent } from "../web/dom.js";
import { arrayOf, formatIndex, isScalar, toNumber } from "../web/numbers.js";

const MOST_ELEMENTS_ASKED = 6;

export class Quiz {
  constructor({ ask, tolerance }, timeline) {
    Object.assign(this, { tolerance, timeline, doc: timeline.doc });
    this.questions = timeline.steps.flatMap((step, at) => {
      const isAsked =
        step.kind === "forward"
          ? ask !== "gradients"
          : step.kind === "backward" && ask !== "values";
      const questions = isAsked ? this.questionsOf(step) : [];
      return questions
        .filter(Boolean)
        .map((question) => ({ ...question, at, tries: 0, hintsShown: 0 }));
    });
  }

  get next() {
    return this.questions.find((question) => !question.outcome);
  }

  get score() {
    const count = (outcome) => this.questions.filter((q) => q.outcome === outcome).length;
    return `Score ${count("right") + count("helped") / 2} of ${this.questions.length}`;
  }

  questionsOf({ kind, node: index, crossing }) {
    const { doc } = this;
    const node = this.timeline.scene.nodes[index];
    const formulaOf = (id) => (isPresent(id) ? new Formula(doc, node, id) : null);
    const numbersIn = (formula) => termList(doc, formula.terms);
    if (kind === "forward") {
      const formula = formulaOf(node.formula);
      const { name, reference } = termOf(doc, node.values[0]);
      const hints = formula && [
        () => maths(mathName(name), mo("="), formula.withNames()),
        () => (formula.isScalar ? maths(mo("="), formula.withNumbers()) : numbersIn(formula)),
      ];
      const prompt = () => ["What is ", maths(mathName(name)), "?"];
      return [formula && node.values.length === 1 && this.question(reference, prompt, hints)];
    }
    if (crossing.flows.length > 1) return [];
    const [flow] = crossing.flows;
    const bar = () => maths(mathName(doc.values[flow.value].name, "bar"));
    const rule = formulaOf(crossing.rule);
    const outputs = outputsWithGradient(doc, node);
    const hints = [
      () => ruleOf(doc, node, { flows: [flow] }, outputs),
      rule && (() => maths(mo("="), rule.withNames())),
      rule && (() => (rule.isScalar ? maths(mo("="), rule.withNumbers()) : numbersIn(rule))),
    ];
    const [, arrived, expected] = flow.count;
    const parts = () => [
      card(doc, "before", flow.before, { tone: "gradient" }),
      operator("+"),
      card(doc, "this edge", flow.contribution, { tone: "gradient" }),
    ];
    return [
      this.question(
        flow.contribution,
        () => ["What does this edge contribute to ", bar(), "?"],
        hints,
      ),
      expected > 1 &&
        arrived === expected &&
        isPresent(flow.before) &&
        this.question(
          flow.total,
          () => ["That was the last contribution. What is ", bar(), " in all?"],
          [() => html("div.cards", {}, parts())],
        ),
    ];
  }

  question(reference, prompt, hints) {
    const array = arrayOf(this.doc, reference) ?? { shape: [], data: [reference] };
    const count = array.data?.length;
    if (reference.lanes || !count || count > MOST_ELEMENTS_ASKED) return null;
    const answers = array.data.map(toNumber);
    if (!answers.every(Number.isFinite)) return null;
    return { prompt, answers, shape: array.shape, hints: hints.filter(Boolean) };
  }

  isClose(given, answer) {
    // The page holds seven digits, and what should be zero may be rounding error.
    return Math.abs(given - answer) <= Math.max(this.tolerance, 1e-6) * Math.abs(answer) + 1e-12;
  }

  ask(pane, onSettled) {
    const question = this.next;
    const { shape, answers } = question;
    const fields = answers.map((_, i) =>
      html("input", {
        type: "text",
        autocomplete: "off",
        "aria-label": `Answer ${formatIndex(shape, i)}`.trim(),
      }),
    );
    const feedback = html("p.feedback", { role: "status" });
    const hints = html("div.worked");
    const hintButton = html("button.chip", { type: "button" }, "Hint");
    const showHints = () => {
      fill(
        hints,
        question.hints.slice(0, question.hintsShown).map((hint) => hint()),
      );
      hintButton.disabled = question.hintsShown === question.hints.length;
    };
    hintButton.addEventListener("click", () => {
      question.hintsShown++;
      showHints();
      fields[0].focus({ preventScroll: true });
    });
    const settle = (outcome) => {
      question.outcome = outcome;
      onSettled();
    };
    // A sandboxed frame submits no forms, so Enter and the button are wired by hand.
    const check = () => {
      const given = fields.map((field) => parseAnswer(field.value));
      if (given.some(Number.isNaN))
        return fill(feedback, "Write a number, such as 0.25, −1/4 or 2e-3.");
      const isRight = given.map((x, i) => this.isClose(x, answers[i]));
      if (isRight.every(Boolean))
        return settle(question.tries || question.hintsShown ? "helped" : "right");
      question.tries++;
      fields.forEach((field, i) => (field.ariaInvalid = String(!isRight[i])));
      const isNegated = given.every((x, i) => this.isClose(-x, answers[i]));
      fill(
        feedback,
        isNegated ? "Not yet: check the sign." : "Not yet. Try again, or take a hint.",
      );
    };
    const form = html(
      "div.answer",
      {},
      fieldGrid(shape, fields, { onkeydown: (event) => event.key === "Enter" && check() }),
      html("button.chip.primary", { onclick: check }, "Check"),
      hintButton,
      html("button.chip", { onclick: () => settle("shown") }, "Show me"),
    );
    showHints();
    const step = this.timeline.steps[question.at];
    const node = this.timeline.scene.nodes[step.node];
    const arrays = (node.inputs ?? []).filter(isPresent).map((id) => termOf(this.doc, id));
    if (step.kind === "backward") arrays.unshift(termOf(this.doc, node.values[0], "bar"));
    const given = termList(
      this.doc,
      arrays.filter((term) => !isScalar(term.reference)),
    );
    const words = html(
      "div.words",
      {},
      html("p.prompt", {}, question.prompt()),
      form,
      feedback,
      hints,
      given,
    );
    fill(pane, html("h2", {}, heading(this.timeline, step)), html("div.body", {}, words));
    return fields[0];
  }

  // Added to the usual panel once a step is settled.
  remark(pane, position) {
    const asked = this.questions.findLast((question) => question.at === position);
    const words = { right: "✓ Right", helped: "✓ Right, with help", shown: "Shown" }[
      asked?.outcome
    ];
    const text = position === this.timeline.last ? this.score : words;
    if (text) pane.querySelector("h2").append(html("span.verdict", { role: "status" }, text));
  }
}

function parseAnswer(text) {
  const parts = text.replaceAll("−", "-").split("/");
  if (parts.length > 2 || parts.some((part) => !part.trim())) return NaN;
  const [top, bottom = 1] = parts.map((part) => toNumber(part.trim()));
  return top / bottom;
}

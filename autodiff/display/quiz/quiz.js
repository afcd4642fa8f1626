// The quiz: a step's numbers stay hidden, and the way on stays shut, until it has been answered.

import { ruleOf } from "../view/web/chain.js";
import { gradientCard } from "../view/web/grids.js";
import { Formula, mathName, maths, mo, wrappable } from "../view/web/maths.js";
import { mount } from "../view/web/mount.js";
import { stepHeading } from "../view/web/panel.js";
import { fieldGrid, gradientTerm, operator, showPane, termList } from "../view/web/pieces.js";
import { indexText, indicesOf, isScalar, termOf } from "../view/web/references.js";
import { fill, html, isPresent, setText } from "../web/dom.js";

const POINTS = { right: 1, helped: 0.5 };
const VERDICTS = { right: "✓ Right", helped: "✓ Right, with help", shown: "Shown" };
const TRUTH_VALUES = { true: 1, false: 0 };

class Quiz {
  constructor(stepper) {
    const { timeline, contents } = stepper;
    Object.assign(this, { stepper, timeline, doc: timeline.doc });
    this.questions = contents.quiz.questions;
    this.storageKey = `autodiff-quiz-${contents.quiz.id}`;
    this.score = html("b.score");
    const again = html("button.chip", { onclick: () => this.startAgain() }, "Start again");
    this.scoreboard = html("div.scoreboard", this.score, again);
    this.progress = this.load() ?? this.freshProgress();
    this.save();
  }

  // The first question that is still open.
  get next() {
    return this.questions.find((_, i) => !this.progress[i].outcome);
  }

  freshProgress() {
    return this.questions.map(() => ({ misses: 0, hints: 0 }));
  }

  // A browser may refuse storage, as in a private window. The quiz then just forgets.
  load() {
    try {
      return JSON.parse(localStorage.getItem(this.storageKey));
    } catch {
      return null;
    }
  }

  save() {
    const points = this.progress.reduce((sum, { outcome }) => sum + (POINTS[outcome] ?? 0), 0);
    setText(this.score, `Score ${points} of ${this.questions.length}`);
    try {
      localStorage.setItem(this.storageKey, JSON.stringify(this.progress));
    } catch {
      // See `load`.
    }
  }

  startAgain() {
    this.progress = this.freshProgress();
    this.save();
    this.stepper.selected = null;
    this.stepper.seek(this.next.at);
  }

  // The words of a question, and functions that make its hints.
  wording({ at, kind }) {
    const { doc } = this;
    const step = this.timeline.steps[at];
    const node = this.timeline.scene.nodes[step.node];
    const inNumbers = (formula) =>
      formula.isScalar ? wrappable(mo("="), formula.withNumbers()) : termList(doc, formula.terms);
    if (kind === "value") {
      const formula = Formula.of(doc, node, node.formula);
      const name = () => mathName(termOf(doc, node.values[0]));
      const inNames = () => wrappable(name(), mo("="), formula.withNames());
      return [["What is ", maths(name()), "?"], formula ? [inNames, () => inNumbers(formula)] : []];
    }
    const [flow] = step.flows;
    const bar = maths(mathName(termOf(doc, flow.value, "bar")));
    if (kind === "sum") {
      const before = gradientCard(doc, "before", flow.before);
      const added = gradientCard(doc, "this edge", flow.contribution);
      const parts = () => html("div.cards", before, operator("+"), added);
      return [["That was the last contribution. What is ", bar, " in all?"], [parts]];
    }
    const rule = Formula.of(doc, node, step.rule);
    const chainRule = () => ruleOf(doc, node, { ...step, rule: null });
    const inNames = () => wrappable(mo("="), rule.withNames());
    const hints = rule ? [chainRule, inNames, () => inNumbers(rule)] : [chainRule];
    return [["What does this edge contribute to ", bar, "?"], hints];
  }

  // Returns the first field.
  ask(pane) {
    const question = this.next;
    const progress = this.progress[this.questions.indexOf(question)];
    const [prompt, hints] = this.wording(question);
    const fields = indicesOf(question.shape).map((index) => {
      const label = `Answer ${indexText(index)}`.trim();
      return html("input", { type: "text", autocomplete: "off", "aria-label": label });
    });
    const feedback = html("p.feedback", { role: "status" });
    const shownHints = html("div.worked");
    const hintButton = html("button.chip", "Hint");
    const showHints = () => {
      fill(shownHints, ...hints.slice(0, progress.hints).map((hint) => hint()));
      hintButton.disabled = progress.hints === hints.length;
    };
    hintButton.addEventListener("click", () => {
      progress.hints++;
      this.save();
      showHints();
      fields[0].focus({ preventScroll: true });
    });
    const settle = (outcome) => {
      progress.outcome = outcome;
      this.save();
      this.stepper.show();
    };
    // A sandboxed frame submits no forms, so Enter and the button are wired by hand.
    const check = () => {
      const given = fields.map((field) => parseAnswer(field.value));
      if (given.some(Number.isNaN))
        return fill(feedback, "Write a number, such as 0.25, −1/4 or 2e-3.");
      const isRight = (x, i) => question.accepted[i].some(([low, high]) => low <= x && x <= high);
      if (given.every(isRight))
        return settle(progress.misses || progress.hints ? "helped" : "right");
      progress.misses++;
      this.save();
      fields.forEach((field, i) => (field.ariaInvalid = String(!isRight(given[i], i))));
      const isNegated = given.every((x, i) => isRight(-x, i));
      const advice = isNegated ? "Not yet: check the sign." : "Not yet. Try again, or take a hint.";
      fill(feedback, advice);
    };
    const form = html(
      "div.answer",
      fieldGrid(question.shape, fields, { onkeydown: (event) => event.key === "Enter" && check() }),
      html("button.chip.primary", { onclick: check }, "Check"),
      hintButton,
      html("button.chip", { onclick: () => settle("shown") }, "Show me"),
    );
    showHints();
    const step = this.timeline.steps[question.at];
    const words = [html("p.prompt", prompt), form, feedback, shownHints, this.givenArrays(step)];
    showPane(pane, stepHeading("reverse", step), html("div.words", words));
    return fields[0];
  }

  // A node shows only the shape of an array, so a question lists the arrays that it needs.
  givenArrays(step) {
    const { doc } = this;
    const inputs = (this.timeline.scene.nodes[step.node].inputs ?? []).filter(isPresent);
    const upstream = (step.upstream ?? []).map((each) => gradientTerm(doc, each));
    const terms = [...upstream, ...inputs.map((id) => termOf(doc, id))];
    const arrays = terms.filter((term) => !isScalar(term.reference));
    return termList(doc, arrays);
  }

  // Added to the usual panel once a step is settled.
  remark(pane, position) {
    const asked = this.questions.findLastIndex((question) => question.at === position);
    const isOver = position === this.timeline.last;
    const text = isOver ? this.score.textContent : VERDICTS[this.progress[asked]?.outcome];
    if (text) pane.querySelector("h2").append(html("span.verdict", { role: "status" }, text));
  }
}

function parseAnswer(text) {
  const parts = text.replaceAll("−", "-").toLowerCase().split("/");
  if (parts.length > 2 || parts.some((part) => !part.trim())) return NaN;
  const [top, bottom = 1] = parts.map((part) => TRUTH_VALUES[part.trim()] ?? Number(part));
  return top / bottom;
}

mount({ makeQuiz: (stepper) => new Quiz(stepper) });

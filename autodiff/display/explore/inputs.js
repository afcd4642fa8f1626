// The explorer's controls: a slider for each scalar argument, and fields for a small array.

import { mathName, maths } from "../view/web/maths.js";
import { fieldGrid } from "../view/web/pieces.js";
import { indexText, indicesOf } from "../view/web/references.js";
import { attachWithStyles } from "../view/web/styles.js";
import { html } from "../web/dom.js";

export class Inputs {
  constructor(host, controls, onEdit) {
    this.fields = new Map();
    this.error = html("p.error", { role: "alert", hidden: true });
    const rows = controls.map((control) => this.argument(control, onEdit));
    this.root = html("div.inputs", rows, this.error);
    attachWithStyles(host, this.root);
  }

  argument({ name, markup, shape, range, isCount }, onEdit) {
    const field = (index, attributes) => {
      const input = html("input", { step: isCount ? 1 : "any", ...attributes });
      input.addEventListener("input", () => {
        const isValid = isCount ? Number.isInteger : Number.isFinite;
        if (isValid(input.valueAsNumber)) onEdit(name, index, input.valueAsNumber);
      });
      this.fields.set(input, [name, index]);
      return input;
    };
    const cells = indicesOf(shape).map((index, i) =>
      field(i, { type: "number", "aria-label": name + indexText(index) }),
    );
    const slider = range && field(0, { type: "range", ...range, "aria-label": `Drag ${name}` });
    return html("div.argument", maths(mathName({ markup })), slider, fieldGrid(shape, cells));
  }

  show(values) {
    for (const [input, [name, index]] of this.fields) {
      const value = [values[name]].flat(Infinity)[index];
      if (input.valueAsNumber !== value) input.value = value;
    }
  }

  showError(message) {
    this.error.hidden = !message;
    this.error.textContent = message;
  }
}

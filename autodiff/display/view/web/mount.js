// Starts a stepper in a page of its own.

import { Stepper } from "./stepper.js";

export function mount(options) {
  const data = document.querySelector('script[type="application/json"]').textContent;
  const stepper = new Stepper(document.querySelector("main"), JSON.parse(data), options);
  // In a notebook, taking the focus would pull it out of the cell being typed in.
  if (window.top === window) stepper.focus();
  else stepper.root.classList.add("embedded");
}

// Starts the stepper in a page of its own.

import { Stepper } from "./stepper.js";

const contents = JSON.parse(document.querySelector('script[type="application/json"]').textContent);
const stepper = new Stepper(document.querySelector("main"), contents);

// In a notebook, taking the focus would pull it out of the cell being typed in.
if (window.top === window) stepper.focus();
else stepper.root.classList.add("embedded");

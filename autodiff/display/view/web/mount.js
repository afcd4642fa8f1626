// Starts a stepper in a page of its own.

import { Stepper } from "./stepper.js";

export function mount(options) {
  const data = document.querySelector('script[type="application/json"]').textContent;
  const stepper = new Stepper(document.querySelector("main"), JSON.parse(data), options);
  // In a notebook, taking the focus would pull it out of the cell being typed in.
  if (window.top === window) stepper.focus();
  else stepper.root.classList.add("embedded");
  let pageTheme = null;
  // The page around a frame says when its theme changes. See page.py.
  window.addEventListener("message", ({ source, data }) => {
    if (source !== window.parent || !data?.theme || data.theme === pageTheme) return;
    pageTheme = data.theme;
    const followed = ["light", "dark"].includes(pageTheme) ? pageTheme : null;
    const theme = stepper.contents.theme ?? followed;
    if (theme) stepper.root.dataset.theme = theme;
    else delete stepper.root.dataset.theme;
  });
}

// The parts that both widgets share. Python draws their pictures, and escapes users' text in them.

import { html } from "../web/dom.js";

// Keys stay inside, or JupyterLab would take the arrows from the sliders.
export function panel(...children) {
  const keepKeys = {
    "data-lm-suppress-shortcuts": "true",
    onkeydown: (event) => event.stopPropagation(),
  };
  return html("div.ads.tex2jax_ignore.mathjax_ignore", keepKeys, ...children);
}

export function send(model, name, value) {
  model.set(name, value);
  model.save_changes();
}

// Runs each painter now and whenever its trait changes. Returns the function that stops this.
export function paintOnChange(model, painters) {
  for (const [name, paint] of painters) {
    model.on(`change:${name}`, paint);
    paint();
  }
  return () => painters.forEach(([name, paint]) => model.off(`change:${name}`, paint));
}

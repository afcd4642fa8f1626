// Joins the inputs and the stepper to the traits of explorer.py.

import { Stepper } from "../view/web/stepper.js";
import { html } from "../web/dom.js";
import { Inputs } from "./inputs.js";

function render({ model, el }) {
  const [above, below] = [html("div"), html("div", { style: `height: ${model.get("_height")}px` })];
  el.append(above, below);
  // JupyterLab cannot see fields inside a shadow root, and would take a typed 0 for a shortcut.
  el.addEventListener("keydown", (event) => {
    if (!(event.ctrlKey || event.metaKey || event.shiftKey)) event.stopPropagation();
  });
  let stepper = null;
  let isFollowing = false; // While the stepper follows a trait, it must not write back.

  const inputs = new Inputs(above, model.get("_controls"), (name, index, number) => {
    const values = model.get("values");
    let position = 0;
    const edit = (x) => (Array.isArray(x) ? x.map(edit) : position++ === index ? number : x);
    model.set("values", { ...values, [name]: edit(values[name]) });
    model.save_changes();
  });

  const report = ({ position, selectedName }) => {
    if (isFollowing) return;
    model.set({ step: position, selection: selectedName });
    model.save_changes();
  };
  const follow = () => {
    if (!stepper) return;
    const position = stepper.timeline.positionOf(model.get("step"));
    const selection = model.get("selection");
    isFollowing = true;
    if (position !== stepper.position) stepper.go(position);
    if (selection !== stepper.selectedName) stepper.select(stepper.indexOf(selection));
    isFollowing = false;
  };
  const showContents = () => {
    const contents = model.get("_contents");
    below.hidden = !contents.tape;
    if (!contents.tape) return;
    isFollowing = true;
    if (stepper) {
      const before = stepper.position;
      stepper.update(contents);
      isFollowing = false;
      if (stepper.position !== before) report(stepper); // A branch changed the number of steps.
      return;
    }
    stepper = new Stepper(below, contents, { onChange: report });
    stepper.root.classList.add("embedded");
    showTheme();
    follow();
  };
  const showError = () => {
    inputs.showError(model.get("error"));
    below.style.opacity = model.get("error") ? 0.4 : 1; // Its numbers are those of earlier inputs.
  };
  const showTheme = () => {
    const isLight = document.body.dataset.jpThemeLight;
    for (const view of isLight ? [inputs, stepper] : []) {
      if (view) view.root.dataset.theme = isLight === "true" ? "light" : "dark";
    }
  };
  const themeWatcher = new MutationObserver(showTheme);
  themeWatcher.observe(document.body, { attributeFilter: ["data-jp-theme-light"] });

  model.on("change:_contents", showContents);
  model.on("change:values", () => inputs.show(model.get("values")));
  model.on("change:error", showError);
  model.on("change:step", follow);
  model.on("change:selection", follow);
  inputs.show(model.get("values"));
  showTheme();
  showError();
  showContents();
  return () => {
    themeWatcher.disconnect();
    stepper?.close();
  };
}

export default { render };

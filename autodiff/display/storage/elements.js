// The parts that both widgets are made of, on top of the stepper's dom.js and numbers.js.

// Keys stay inside, or JupyterLab would take the arrows from the sliders.
function panel(...children) {
  const keepKeys = {
    "data-lm-suppress-shortcuts": "true",
    onkeydown: (event) => event.stopPropagation(),
  };
  return html("div.ads", keepKeys, ...children);
}

function figure(label, value, kind = "") {
  return html(
    "div",
    { class: `ads-figure ${kind}` },
    html("b", {}, value),
    html("span", {}, label),
  );
}

function note(...children) {
  return html("div.ads-note", {}, ...children);
}

function heading(text) {
  return html("div.ads-heading", {}, text);
}

function row(tag, cells, attributes = {}) {
  return html(
    "tr",
    attributes,
    cells.map((cell) => html(tag, {}, cell)),
  );
}

function formatCount(count) {
  return count.toLocaleString("en-US");
}

function formatPercent(share) {
  return `${Number((100 * share).toFixed(1))}%`;
}

// Blocks and budgets are powers of two, so they read best in KiB and MiB.
function formatBinary(count) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB"];
  const power = Math.min(Math.floor(Math.log2(Math.max(count, 1)) / 10), units.length - 1);
  return `${Number((count / 1024 ** power).toFixed(1))} ${units[power]}`;
}

function baseName(path) {
  return path.split(/[/\\]/).pop();
}

function send(model, name, value) {
  model.set(name, value);
  model.save_changes();
}

// Runs each painter now and whenever its trait changes. Returns the function that stops this.
function paintOnChange(model, painters) {
  for (const [name, paint] of painters) {
    model.on(`change:${name}`, paint);
    paint();
  }
  return () => painters.forEach(([name, paint]) => model.off(`change:${name}`, paint));
}

// Building elements and spelling numbers. Strings only ever become text nodes, never markup.

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else node.setAttribute(name, value);
  }
  node.append(...children.flat().filter(Boolean));
  return node;
}

function html(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

function svg(tag, attributes = {}, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

// Keys stay inside, or JupyterLab would take the arrows from the sliders.
function panel(...children) {
  const keepKeys = { "data-lm-suppress-shortcuts": "true", onkeydown: (event) => event.stopPropagation() };
  return html("div", { class: "ads", ...keepKeys }, ...children);
}

function figure(label, value, kind = "") {
  return html("div", { class: `ads-figure ${kind}` }, html("b", {}, value), html("span", {}, label));
}

function note(...children) {
  return html("div", { class: "ads-note" }, ...children);
}

function heading(text) {
  return html("div", { class: "ads-heading" }, text);
}

function row(tag, cells, attributes = {}) {
  return html("tr", attributes, cells.map((cell) => html(tag, {}, cell)));
}

function formatNumber(value, digits = 4) {
  const size = Math.abs(value);
  const plain = size === 0 || (size >= 1e-3 && size < 1e5);
  const text = plain ? String(Number(value.toPrecision(digits))) : value.toExponential(digits - 1);
  return text.replaceAll("-", "−");
}

function formatCount(count) {
  return count.toLocaleString("en-US");
}

function plural(count, noun, ending = "s") {
  return `${formatCount(count)} ${noun}${count === 1 ? "" : ending}`;
}

function formatPercent(share) {
  return `${Number((100 * share).toFixed(1))}%`;
}

function formatBytes(count) {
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

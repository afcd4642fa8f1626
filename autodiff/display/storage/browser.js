// The checkpoint browser: a list of tensors to choose from, and a slider through the run.

import { fill, html } from "../web/dom.js";
import { paintOnChange, panel, send } from "./elements.js";

const MOST_ROWS = 400;

function breakAtDots(name) {
  return name.split(/(?<=\.)/).flatMap((part) => [part, html("wbr")]);
}

// Sends the slider's position, but only the latest one while Python is still drawing another.
function scrubber(model) {
  const slider = html("input", { type: "range", min: 0, "aria-label": "Checkpoint" });
  const position = html("span.ads-position");
  const element = html("div.ads-slider", {}, slider, position);
  let waiting = false;
  function push() {
    waiting = Number(slider.value) !== model.get("step");
    if (waiting) send(model, "step", Number(slider.value));
  }
  slider.addEventListener("input", () => waiting || push());
  slider.addEventListener("change", push);
  return {
    element,
    onAnswer: () => waiting && push(),
    onStep() {
      const steps = model.get("labels").length;
      element.style.display = steps > 1 ? "" : "none";
      slider.max = steps - 1;
      if (!waiting) slider.value = model.get("step");
      position.textContent = `${model.get("step") + 1} of ${steps}`;
    },
  };
}

// Says which element of the tensor the pointer is on.
function readOnHover(image, readout, { shape, columns, indices, texts }) {
  const hint = readout.textContent || "Point at a cell to read it.";
  const cell = (offset, size, count) =>
    Math.max(0, Math.min(Math.floor((offset / size) * count), count - 1));
  image.addEventListener("mousemove", (event) => {
    const line = cell(event.offsetY, image.clientHeight, texts.length / columns);
    const at = line * columns + cell(event.offsetX, image.clientWidth, columns);
    readout.textContent = `${formatIndex(shape, indices[at]) || "[()]"} = ${texts[at]}`;
  });
  image.addEventListener("mouseleave", () => (readout.textContent = hint));
  readout.textContent = hint;
}

function row(tag, cells, attributes = {}) {
  const children = cells.map((cell) => html(tag, {}, cell));
  return html("tr", attributes, children);
}

function render({ model, el }) {
  const header = html("div");
  const rows = html("tbody");
  const overflow = html("div.ads-note");
  const detail = html("div.ads-detail");
  const filter = html("input", {
    type: "search",
    placeholder: "Filter by name",
    "aria-label": "Filter",
    oninput: paintList,
  });
  const run = scrubber(model);

  function tensorRow([name, ...facts]) {
    const choice = { "data-name": name, onclick: () => send(model, "selected", name) };
    return row("td", [html("button", {}, breakAtDots(name)), ...facts], choice);
  }

  function paintList() {
    const wanted = filter.value.toLowerCase();
    const matches = model.get("listing").filter(([name]) => name.toLowerCase().includes(wanted));
    fill(rows, matches.slice(0, MOST_ROWS).map(tensorRow));
    const hidden = matches.length - MOST_ROWS;
    overflow.textContent = hidden > 0 ? `${hidden} more: filter to find them.` : "";
    paintSelection();
  }

  function paintSelection() {
    for (const line of rows.children) {
      line.setAttribute("aria-current", line.dataset.name === model.get("selected"));
    }
  }

  function paintDetail() {
    const answer = model.get("detail");
    header.innerHTML = answer.header;
    detail.innerHTML = answer.pane;
    const find = (kind) => detail.querySelector(`.ads-${kind}`);
    if (answer.heat) readOnHover(find("heat"), find("readout"), answer.heat);
    run.onAnswer();
  }

  function onClick({ target }) {
    if (!target.dataset.action) return;
    target.disabled = true; // Python's answer replaces the button.
    target.textContent = "Reading…";
    model.send(target.dataset.action);
  }

  const head = html("thead", {}, row("th", ["Tensor", "Shape", "Dtype", "Size"]));
  const table = html("div.ads-scroll", {}, html("table", {}, head, rows));
  const list = html("div.ads-list", {}, filter, table, overflow);
  const whole = panel(header, run.element, html("div.ads-columns", {}, list, detail));
  whole.addEventListener("click", onClick);
  el.append(whole);
  return paintOnChange(model, [
    ["labels", run.onStep],
    ["step", run.onStep],
    ["listing", paintList],
    ["selected", paintSelection],
    ["detail", paintDetail],
  ]);
}

function formatIndex(shape, flat) {
  const index = [];
  for (const size of [...shape].reverse()) {
    index.unshift(flat % size);
    flat = Math.floor(flat / size);
  }
  return shape.length ? `[${index.join(", ")}]` : "";
}

export default { render };

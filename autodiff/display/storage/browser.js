// The checkpoint browser: a list of tensors to choose from, and a slider through the run.

const MOST_ROWS = 400;

function breakAtDots(name) {
  return name.split(/(?<=\.)/).flatMap((part) => [part, html("wbr")]);
}

// Sends the slider's position, but only the latest one while Python is still drawing another.
function scrubber(model) {
  const steps = model.get("labels").length;
  const slider = html("input", {
    type: "range",
    min: 0,
    max: steps - 1,
    "aria-label": "Checkpoint",
  });
  const position = html("span.ads-position");
  let waiting = false;
  function push() {
    waiting = Number(slider.value) !== model.get("step");
    if (waiting) send(model, "step", Number(slider.value));
  }
  slider.addEventListener("input", () => waiting || push());
  slider.addEventListener("change", push);
  return {
    element: steps > 1 && html("div.ads-slider", {}, slider, position),
    onAnswer: () => waiting && push(),
    onStep() {
      if (!waiting) slider.value = model.get("step");
      position.textContent = `${model.get("step") + 1} of ${steps}`;
    },
  };
}

function render({ model, el }) {
  const title = html("b");
  const totals = note();
  const metadata = note();
  const rows = html("tbody");
  const overflow = note();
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
    const listing = model.get("listing");
    const wanted = filter.value.toLowerCase();
    const matches = listing.tensors.filter(([name]) => name.toLowerCase().includes(wanted));
    fill(rows, matches.slice(0, MOST_ROWS).map(tensorRow));
    const hidden = matches.length - MOST_ROWS;
    overflow.textContent = hidden > 0 ? `${formatCount(hidden)} more: filter to find them.` : "";
    totals.textContent = listing.totals;
    metadata.textContent = listing.metadata.map((pair) => pair.join(": ")).join(" · ");
    paintSelection();
  }

  function paintSelection() {
    for (const line of rows.children) {
      line.setAttribute("aria-current", line.dataset.name === model.get("selected"));
    }
  }

  function paintDetail() {
    fill(detail, detailPane(model.get("detail"), model.get("labels").length));
    run.onAnswer();
  }

  function paintStep() {
    title.textContent = model.get("labels")[model.get("step")];
    run.onStep();
  }

  const table = html(
    "table",
    {},
    html("thead", {}, row("th", ["Tensor", "Shape", "Dtype", "Size"])),
    rows,
  );
  const list = html("div.ads-list", {}, filter, html("div.ads-scroll", {}, table), overflow);
  el.append(
    panel(
      html("div.ads-title", {}, title, totals),
      metadata,
      run.element,
      html("div.ads-columns", {}, list, detail),
    ),
  );
  return paintOnChange(model, [
    ["step", paintStep],
    ["listing", paintList],
    ["selected", paintSelection],
    ["detail", paintDetail],
  ]);
}

export default { render };

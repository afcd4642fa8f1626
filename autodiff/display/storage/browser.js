// The checkpoint browser: a list of tensors, and pictures of the chosen one.

const MOST_ROWS = 400;
// Blue and orange stay apart under every kind of colour blindness. Strength is opacity, so zero
// is the page's own background in a light theme and in a dark one.
const NEGATIVE = "0, 114, 204";
const POSITIVE = "230, 110, 0";

function histogramChart({ counts, low, high }) {
  const edge = (bin) => low * (1 - bin / counts.length) + high * (bin / counts.length);
  const bar = (x, y) => (count, bin) => {
    const height = count && Math.max(y(0) - y(count), 1);
    const width = x(edge(bin + 1)) - x(edge(bin)) - 0.6;
    const range = `${formatNumber(edge(bin))} to ${formatNumber(edge(bin + 1))}`;
    const shape = { x: x(edge(bin)), y: y(0) - height, width, height, class: "ads-bar" };
    return svg("rect", shape, svg("title", {}, `${range}: ${formatCount(count)}`));
  };
  return chart({
    name: "Histogram",
    width: 340,
    height: 170,
    across: numberAxis(low, high),
    up: { ...numberAxis(0, Math.max(...counts), 1), format: formatCount },
    caption: "value",
    marks: (x, y) => counts.map(bar(x, y)),
  });
}

function trendChart(trend, step, steps) {
  const low = Math.min(...trend.map((point) => point.low));
  const high = Math.max(...trend.map((point) => point.high));
  return chart({
    name: "Trend",
    width: 340,
    height: 170,
    across: numberAxis(1, steps, 1),
    up: numberAxis(low, high),
    caption: "checkpoint",
    marks(x, y) {
      const line = (value) => trend.map((point) => [x(point.step + 1), y(value(point))]);
      const band = (lower, upper) => polyline([...line(lower), ...line(upper).reverse()], "ads-band");
      return [
        band((p) => p.low, (p) => p.high),
        band((p) => Math.max(p.mean - p.std, p.low), (p) => Math.min(p.mean + p.std, p.high)),
        polyline(line((p) => p.mean), "ads-line"),
        polyline([[x(step + 1), y(low)], [x(step + 1), y(high)]], "ads-cursor"),
      ];
    },
  });
}

function heatCanvas({ rows, columns, cells }, limit) {
  const canvas = html("canvas", { width: columns, height: rows, role: "img", "aria-label": "Heat map" });
  const context = canvas.getContext("2d");
  cells.forEach((value, index) => {
    const [column, line] = [index % columns, Math.floor(index / columns)];
    // NaN and infinity arrive as text.
    const colour = value < 0 ? NEGATIVE : POSITIVE;
    const strength = Math.min(Math.abs(value) / limit, 1);
    context.fillStyle = typeof value === "string" ? "#777" : `rgba(${colour}, ${strength})`;
    context.fillRect(column, line, 1, 1);
  });
  const side = Math.min(640 / columns, 260 / rows, 40);
  canvas.style.width = `${Math.max(columns * side, 24)}px`;
  canvas.style.height = `${Math.max(rows * side, 24)}px`;
  return canvas;
}

function heatMap({ heat, limit, not_finite }) {
  const canvas = heatCanvas(heat, limit);
  const pooled = heat.down * heat.across > 1;
  const hint = pooled ? `Each cell is the largest in magnitude of ${heat.down} × ${heat.across} values.` : "Point at a cell to read it.";
  const readout = html("span", { class: "ads-readout" }, hint);
  canvas.addEventListener("mousemove", (event) => {
    const cell = (offset, size, count) => Math.max(0, Math.min(Math.floor((offset / size) * count), count - 1));
    const line = cell(event.offsetY, canvas.clientHeight, heat.rows);
    const column = cell(event.offsetX, canvas.clientWidth, heat.columns);
    const value = heat.cells[line * heat.columns + column];
    const text = typeof value === "string" ? value : formatNumber(value);
    readout.textContent = `${pooled ? "near " : ""}[${line * heat.down}, ${column * heat.across}] = ${text}`;
  });
  canvas.addEventListener("mouseleave", () => (readout.textContent = hint));
  const ramp = `rgb(${NEGATIVE}), rgba(${NEGATIVE}, 0), rgb(${POSITIVE})`;
  const key = html(
    "div",
    { class: "ads-key" },
    `≤ ${formatNumber(-limit)}`,
    html("i", { style: `width: 110px; background: linear-gradient(to right, ${ramp})` }),
    `≥ ${formatNumber(limit)}`,
    not_finite > 0 && [html("i", { style: "background: #777" }), "NaN or infinite"],
    readout,
  );
  return html("div", {}, heading("Heat map"), canvas, key);
}

function statisticsFigures({ statistics, zeros, not_finite }) {
  const names = { low: "min", high: "max", mean: "mean", std: "std" };
  const known = statistics ? Object.entries(names) : [];
  return html(
    "div",
    { class: "ads-figures" },
    known.map(([key, label]) => figure(label, formatNumber(statistics[key]))),
    figure("zeros", formatPercent(zeros)),
    not_finite > 0 && figure("NaN or infinite", formatCount(not_finite), "ads-alarm"),
  );
}

function detailPane(detail, steps) {
  if (detail.error) return [html("div", { class: "ads-error", role: "alert" }, detail.error)];
  if (detail.name === undefined) return [note("This checkpoint holds no tensors.")];
  const title = [html("div", { class: "ads-name" }, detail.name), note(detail.note)];
  if (!detail.heat) return title;
  const charts = html("div", { class: "ads-columns" });
  if (detail.histogram) {
    charts.append(html("div", {}, heading("Histogram"), histogramChart(detail.histogram)));
  }
  if (detail.trend.length > 1) {
    const trend = trendChart(detail.trend, detail.step, steps);
    charts.append(html("div", {}, heading("Mean, ± std and range"), trend));
  }
  return [...title, statisticsFigures(detail), charts, heatMap(detail)];
}

function breakAtDots(name) {
  return name.split(/(?<=\.)/).flatMap((part) => [part, html("wbr")]);
}

// Sends the slider's position, but only the latest one while Python is still drawing another.
function scrubber(model) {
  const steps = model.get("labels").length;
  const slider = html("input", { type: "range", min: 0, max: steps - 1, "aria-label": "Checkpoint" });
  const position = html("span", { class: "ads-position" });
  let waiting = false;
  function push() {
    waiting = Number(slider.value) !== model.get("step");
    if (waiting) send(model, "step", Number(slider.value));
  }
  slider.addEventListener("input", () => waiting || push());
  slider.addEventListener("change", push);
  return {
    element: steps > 1 && html("div", { class: "ads-slider" }, slider, position),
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
  const detail = html("div", { class: "ads-detail" });
  const filter = html("input", { type: "search", placeholder: "Filter by name", "aria-label": "Filter", oninput: paintList });
  const run = scrubber(model);

  function paintList() {
    const listing = model.get("listing");
    const wanted = filter.value.toLowerCase();
    const matches = listing.tensors.filter(([name]) => name.toLowerCase().includes(wanted));
    rows.replaceChildren(
      ...matches.slice(0, MOST_ROWS).map(([name, ...rest]) =>
        row("td", [html("button", {}, breakAtDots(name)), ...rest], {
          "data-name": name,
          onclick: () => send(model, "selected", name),
        }),
      ),
    );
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
    detail.replaceChildren(...detailPane(model.get("detail"), model.get("labels").length));
    run.onAnswer();
  }

  function paintStep() {
    title.textContent = model.get("labels")[model.get("step")];
    run.onStep();
  }

  const table = html("table", {}, html("thead", {}, row("th", ["Tensor", "Shape", "Dtype", "Size"])), rows);
  const list = html("div", { class: "ads-list" }, filter, html("div", { class: "ads-scroll" }, table), overflow);
  el.append(
    panel(
      html("div", { class: "ads-title" }, title, totals),
      metadata,
      run.element,
      html("div", { class: "ads-columns" }, list, detail),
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

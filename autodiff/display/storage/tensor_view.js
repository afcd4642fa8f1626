// The pictures of one tensor, from the numbers that tensor_view.py gives.

// Blue and orange stay apart under every kind of colour blindness. Strength is opacity, so zero
// is the page's own background in a light theme and in a dark one.
const NEGATIVE = "0, 114, 204";
const POSITIVE = "230, 110, 0";
const NOT_FINITE = "#777";
const DIGITS = 4;

function histogramChart({ counts, low, high }) {
  const edge = (bin) => low * (1 - bin / counts.length) + high * (bin / counts.length);
  const bar = (x, y) => (count, bin) => {
    const height = count && Math.max(y(0) - y(count), 1);
    const width = x(edge(bin + 1)) - x(edge(bin)) - 0.6;
    const range = `${formatNumber(edge(bin), DIGITS)} to ${formatNumber(edge(bin + 1), DIGITS)}`;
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
      const band = (lower, upper) => polyline([...lower, ...upper.reverse()], "ads-band");
      const [lows, means, highs] = ["low", "mean", "high"].map((key) => line((p) => p[key]));
      const below = line((p) => Math.max(p.mean - p.std, p.low));
      const above = line((p) => Math.min(p.mean + p.std, p.high));
      const cursor = [low, high].map((value) => [x(step + 1), y(value)]);
      return [
        band(lows, highs),
        band(below, above),
        polyline(means, "ads-line"),
        polyline(cursor, "ads-cursor"),
      ];
    },
  });
}

function heatCanvas({ rows, columns, cells }, limit) {
  const canvas = html("canvas", {
    width: columns,
    height: rows,
    role: "img",
    "aria-label": "Heat map",
  });
  const context = canvas.getContext("2d");
  cells.forEach((value, index) => {
    const [column, line] = [index % columns, Math.floor(index / columns)];
    const colour = value < 0 ? NEGATIVE : POSITIVE;
    const strength = Math.min(Math.abs(value) / limit, 1);
    const isFinite = typeof value === "number"; // NaN and infinity arrive as text.
    context.fillStyle = isFinite ? `rgba(${colour}, ${strength})` : NOT_FINITE;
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
  const hint = pooled
    ? `Each cell is the largest in magnitude of ${heat.down} × ${heat.across} values.`
    : "Point at a cell to read it.";
  const readout = html("span.ads-readout", {}, hint);
  canvas.addEventListener("mousemove", (event) => {
    const cell = (offset, size, count) =>
      Math.max(0, Math.min(Math.floor((offset / size) * count), count - 1));
    const line = cell(event.offsetY, canvas.clientHeight, heat.rows);
    const column = cell(event.offsetX, canvas.clientWidth, heat.columns);
    const value = heat.cells[line * heat.columns + column];
    const place = `${pooled ? "near " : ""}[${line * heat.down}, ${column * heat.across}]`;
    readout.textContent = `${place} = ${formatNumber(value, DIGITS)}`;
  });
  canvas.addEventListener("mouseleave", () => (readout.textContent = hint));
  const ramp = `rgb(${NEGATIVE}), rgba(${NEGATIVE}, 0), rgb(${POSITIVE})`;
  const key = html(
    "div.ads-key",
    {},
    `≤ ${formatNumber(-limit, DIGITS)}`,
    html("i", { style: `width: 110px; background: linear-gradient(to right, ${ramp})` }),
    `≥ ${formatNumber(limit, DIGITS)}`,
    not_finite > 0 && [html("i", { style: `background: ${NOT_FINITE}` }), "NaN or infinite"],
    readout,
  );
  return html("div", {}, heading("Heat map"), canvas, key);
}

function statisticsFigures({ statistics, zeros, not_finite }) {
  const names = { low: "min", high: "max", mean: "mean", std: "std" };
  const known = statistics ? Object.entries(names) : [];
  return html(
    "div.ads-figures",
    {},
    known.map(([key, label]) => figure(label, formatNumber(statistics[key], DIGITS))),
    figure("zeros", formatPercent(zeros)),
    not_finite > 0 && figure("NaN or infinite", formatCount(not_finite), "ads-alarm"),
  );
}

function detailPane(detail, steps) {
  if (detail.error) return [html("div.ads-error", { role: "alert" }, detail.error)];
  if (detail.name === undefined) return [note("This checkpoint holds no tensors.")];
  const title = [html("div.ads-name", {}, detail.name), note(detail.note)];
  if (!detail.heat) return title;
  const charts = html("div.ads-columns");
  if (detail.histogram) {
    charts.append(html("div", {}, heading("Histogram"), histogramChart(detail.histogram)));
  }
  if (detail.trend.length > 1) {
    const trend = trendChart(detail.trend, detail.step, steps);
    charts.append(html("div", {}, heading("Mean, ± std and range"), trend));
  }
  return [...title, statisticsFigures(detail), charts, heatMap(detail)];
}

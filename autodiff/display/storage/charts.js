// A small chart frame, shared by the histogram, the trend and the hit-rate curve.

const MARGIN = { left: 58, right: 28, top: 10, bottom: 38 };

// Halving first keeps the difference of two huge values finite.
function scale([low, high], [from, to]) {
  const span = high / 2 - low / 2 || 1;
  return (value) => from + ((value / 2 - low / 2) / span) * (to - from);
}

function roundTicks(low, high, smallestStep = 0) {
  const rough = high / 5 - low / 5;
  if (!(rough > 1e-300)) return [low];
  const unit = 10 ** Math.floor(Math.log10(rough));
  const step = Math.max([1, 2, 5, 10].find((n) => n * unit >= rough) * unit, smallestStep);
  const first = Math.ceil(low / step);
  const count = Math.floor(high / step) - first + 1;
  return Array.from({ length: count }, (_, index) => (first + index) * step);
}

// Each axis is {domain, ticks, format}; `marks(x, y)` draws the data with the two scales.
function chart({ name, width, height, across, up, caption, marks }) {
  const [left, right] = [MARGIN.left, width - MARGIN.right];
  const bottom = height - MARGIN.bottom;
  const x = scale(across.domain, [left, right]);
  const y = scale(up.domain, [bottom, MARGIN.top]);
  const label = (at, anchor, text) => svg("text", { ...at, "text-anchor": anchor }, text);
  return svg(
    "svg",
    {
      viewBox: `0 0 ${width} ${height}`,
      width,
      role: "img",
      "aria-label": name,
      class: "ads-chart",
    },
    up.ticks.flatMap((tick) => [
      svg("line", { x1: left, x2: right, y1: y(tick), y2: y(tick), class: "ads-grid" }),
      label({ x: left - 6, y: y(tick) + 4 }, "end", up.format(tick)),
    ]),
    across.ticks.flatMap((tick) => [
      svg("line", { x1: x(tick), x2: x(tick), y1: bottom, y2: bottom + 4, class: "ads-tick" }),
      label({ x: x(tick), y: bottom + 17 }, "middle", across.format(tick)),
    ]),
    label({ x: (left + right) / 2, y: height - 4 }, "middle", caption),
    marks(x, y),
  );
}

// Ticks stand too close together for 0.00015, so that is written 1.5e−4.
function formatTick(tick) {
  const text = formatNumber(tick, 3);
  return text.includes("0.000") ? `${formatNumber(tick * 1e4, 3)}e−4` : text;
}

function numberAxis(low, high, smallestStep = 0) {
  return { domain: [low, high], ticks: roundTicks(low, high, smallestStep), format: formatTick };
}

function polyline(points, kind) {
  return svg("polyline", { points: points.join(" "), class: kind });
}

// The cache widget: counters, each file's blocks, the eviction queue, recent reads and the replay.

const MOST_NUMBERED_CELLS = 40;

function counters(stats) {
  return html(
    "div",
    { class: "ads-figures" },
    figure("hits", formatCount(stats.hits), "ads-hits"),
    figure("misses", formatCount(stats.misses), "ads-misses"),
    figure("evictions", formatCount(stats.evictions), "ads-evictions"),
    figure("hit rate", formatPercent(stats.hit_rate), "ads-rate"),
    figure("fetched", formatBytes(stats.bytes_fetched)),
  );
}

function budgetBar({ bytes_held, bytes_in_flight, max_bytes }) {
  const part = (bytes, kind) => html("i", { class: kind, style: `width: ${(100 * bytes) / (max_bytes || 1)}%` });
  const arriving = bytes_in_flight ? `, ${formatBytes(bytes_in_flight)} arriving` : "";
  return html(
    "div",
    { class: "ads-budget" },
    html("div", {}, part(bytes_held, "ads-held"), part(bytes_in_flight, "ads-arriving")),
    note(`${formatBytes(bytes_held)} held${arriving}, of a budget of ${formatBytes(max_bytes)}`),
  );
}

function blockCell(file, cell, position, blocksHeld) {
  const first = position * file.per_cell;
  const last = Math.min(first + file.per_cell, file.blocks) - 1;
  const where = first === last ? `Block ${first}` : `Blocks ${first} to ${last}`;
  const state = cell.held ? `${cell.held} held, number ${cell.rank} by recent use` : "not held";
  const recency = 1 - (cell.rank - 1) / Math.max(blocksHeld - 1, 1);
  const height = Math.max((100 * cell.held) / (last - first + 1), 20);
  const numbered = file.cells.length <= MOST_NUMBERED_CELLS && file.per_cell === 1;
  return html(
    "div",
    { class: `ads-cell${cell.touched ? " ads-touched" : ""}`, title: `${where}: ${state}` },
    cell.held > 0 && html("i", { style: `height: ${height}%; opacity: ${0.22 + 0.63 * recency}` }),
    cell.held > 0 && numbered && cell.rank < 1000 && html("span", {}, String(cell.rank)),
  );
}

function fileStrip(file, blocksHeld) {
  const facts = [
    file.size !== null && formatBytes(file.size),
    `${formatCount(file.held)} of ${plural(file.blocks, "block")} held`,
    file.per_cell > 1 && `${file.per_cell} blocks a cell`,
  ];
  const cells = file.cells.map((cell, position) => blockCell(file, cell, position, blocksHeld));
  return html(
    "div",
    { class: "ads-file" },
    html("div", { class: "ads-title" }, html("span", { title: file.label }, baseName(file.label)), note(facts.filter(Boolean).join(" · "))),
    html("div", { class: "ads-strip" }, cells),
  );
}

function blocksKey() {
  return html(
    "div",
    { class: "ads-key" },
    "oldest",
    html("i", { class: "ads-ages" }),
    "most recently used (1)",
    html("i", { class: "ads-latest" }),
    "the latest read",
  );
}

function evictionQueue(queue) {
  const severalFiles = new Set(queue.filter(Boolean).map((run) => run.label)).size > 1;
  const chip = (run) => {
    if (!run) return html("span", {}, "…");
    const blocks = run.first === run.last ? `#${run.first}` : `#${run.first}–${run.last}`;
    const file = severalFiles ? baseName(run.label).replace(/\.safetensors$/, "") : "";
    return html("span", { class: "ads-chip", title: run.label }, file && html("small", {}, `${file} `), blocks);
  };
  return html("div", { class: "ads-queue" }, note("next to go"), queue.map(chip), note("last to go"));
}

function readsTable(reads) {
  const line = (read) => {
    const place = read.ranges > 1 ? `in ${read.ranges} ranges` : `at ${formatCount(read.offset)}`;
    const what = `${formatBytes(read.bytes)} ${place}${read.streamed ? ", not kept" : ""}`;
    return row("td", [baseName(read.label), what, ...[read.hits, read.misses, read.evictions].map(formatCount)]);
  };
  const head = row("th", ["File", "Read", "Hits", "Misses", "Evictions"]);
  return html("table", { class: "ads-reads" }, html("thead", {}, head), html("tbody", {}, reads.map(line)));
}

function livePane(live) {
  const top = [
    html("div", { class: "ads-title" }, html("b", {}, "Block cache"), note(`blocks of ${formatBytes(live.block_size)}`)),
    html("div", { class: "ads-columns" }, counters(live), budgetBar(live)),
  ];
  if (!live.reads.length && !live.files.length) return [...top, note("No reads yet. They will appear here as they happen.")];
  return [
    ...top,
    heading("Blocks, ranked by most recent use"),
    ...live.files.map((file) => fileStrip(file, live.blocks_held)),
    note(live.more_files > 0 && `and ${plural(live.more_files, "file")} used less recently`),
    blocksKey(),
    heading("Eviction order, by block number"),
    evictionQueue(live.queue),
  ];
}

function hitRateChart({ budgets, curves, max_bytes, hit_rate }) {
  const powers = budgets.map(Math.log2);
  const [low, high] = [powers[0], powers.at(-1)];
  const stride = Math.max(Math.ceil((high - low) / 5), 1);
  const ticks = [];
  for (let power = Math.ceil(low); power <= high; power += stride) ticks.push(power);
  return chart({
    name: "Hit rate by budget",
    width: 460,
    height: 190,
    across: { domain: [low, high], ticks, format: (power) => formatBytes(2 ** power) },
    up: { domain: [0, 1], ticks: [0, 0.25, 0.5, 0.75, 1], format: formatPercent },
    caption: "hit rate by budget",
    marks: (x, y) => [
      ...curves.map((curve, index) =>
        polyline(curve.hit_rates.map((rate, at) => [x(powers[at]), y(rate)]), index ? "ads-line ads-other" : "ads-line"),
      ),
      svg("circle", { cx: x(Math.log2(max_bytes)), cy: y(hit_rate), r: 5, class: "ads-point" }),
    ],
  });
}

function replayPane(replayed) {
  if (!replayed.reads) {
    return [note(replayed.is_partial ? "The latest read has too many blocks to replay. Try larger ones." : "Nothing to replay yet.")];
  }
  const key = replayed.curves.flatMap((curve, index) => [
    html("i", { class: index ? "ads-dashed" : "ads-solid" }),
    `blocks of ${formatBytes(curve.block_size)}${index ? " (this cache)" : ""}`,
  ]);
  const which = `${replayed.is_partial ? "The latest " : ""}${plural(replayed.reads, "read")}`;
  return [counters(replayed), hitRateChart(replayed), html("div", { class: "ads-key" }, key), note(`${which}, replayed from an empty cache.`)];
}

// A slider over the powers of two around a setting's first value.
function sizeSlider(model, name, label, below, above) {
  const power = () => Math.round(Math.log2(model.get(name)));
  const value = html("span", { class: "ads-position" });
  const slider = html("input", {
    type: "range",
    min: Math.max(power() - below, 0),
    max: power() + above,
    "aria-label": label,
    oninput: () => (value.textContent = formatBytes(2 ** slider.value)),
    onchange: () => send(model, name, 2 ** slider.value),
  });
  function paint() {
    slider.value = power();
    value.textContent = formatBytes(model.get(name));
  }
  return { element: html("label", { class: "ads-slider" }, html("span", {}, label), slider, value), paint };
}

function render({ model, el }) {
  const live = html("div", { class: "ads-live" });
  const reads = html("div");
  const replay = html("div", { class: "ads-replay" });
  const blockSize = sizeSlider(model, "block_size", "Block size", 5, 8);
  const budget = sizeSlider(model, "max_bytes", "Budget", 14, 5);

  function paintLive() {
    live.replaceChildren(...livePane(model.get("live")));
    reads.replaceChildren(heading("Latest reads, newest first"), readsTable(model.get("live").reads));
  }

  const whatIf = html("div", {}, heading("Replay with other settings"), blockSize.element, budget.element, replay);
  el.append(panel(live, html("div", { class: "ads-columns ads-halves" }, reads, whatIf)));
  return paintOnChange(model, [
    ["live", paintLive],
    ["replayed", () => replay.replaceChildren(...replayPane(model.get("replayed")))],
    ["block_size", blockSize.paint],
    ["max_bytes", budget.paint],
  ]);
}

export default { render };

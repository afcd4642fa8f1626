// The pictures of a cache, from the numbers that cache_view.py gives.

const MOST_NUMBERED_CELLS = 40;

function counters(stats) {
  return html(
    "div.ads-figures",
    {},
    figure("hits", formatCount(stats.hits), "ads-hits"),
    figure("misses", formatCount(stats.misses), "ads-misses"),
    figure("evictions", formatCount(stats.evictions), "ads-evictions"),
    figure("hit rate", formatPercent(stats.hit_rate), "ads-rate"),
    figure("fetched", formatBinary(stats.bytes_fetched)),
  );
}

function budgetBar({ bytes_held, bytes_in_flight, max_bytes }) {
  const part = (bytes, kind) =>
    html("i", { class: kind, style: `width: ${(100 * bytes) / (max_bytes || 1)}%` });
  const arriving = bytes_in_flight ? `, ${formatBinary(bytes_in_flight)} arriving` : "";
  return html(
    "div.ads-budget",
    {},
    html("div", {}, part(bytes_held, "ads-held"), part(bytes_in_flight, "ads-arriving")),
    note(`${formatBinary(bytes_held)} held${arriving}, of a budget of ${formatBinary(max_bytes)}`),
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
    file.size !== null && formatBinary(file.size),
    `${formatCount(file.held)} of ${countOf(file.blocks, "block")} held`,
    file.per_cell > 1 && `${file.per_cell} blocks a cell`,
  ];
  const cells = file.cells.map((cell, position) => blockCell(file, cell, position, blocksHeld));
  return html(
    "div.ads-file",
    {},
    html(
      "div.ads-title",
      {},
      html("span", { title: file.label }, baseName(file.label)),
      note(facts.filter(Boolean).join(" · ")),
    ),
    html("div.ads-strip", {}, cells),
  );
}

function blocksKey() {
  return html(
    "div.ads-key",
    {},
    "oldest",
    html("i.ads-ages"),
    "most recently used (1)",
    html("i.ads-latest"),
    "the latest read",
  );
}

function evictionQueue(queue) {
  const severalFiles = new Set(queue.filter(Boolean).map((run) => run.label)).size > 1;
  const chip = (run) => {
    if (!run) return html("span", {}, "…");
    const blocks = run.first === run.last ? `#${run.first}` : `#${run.first}–${run.last}`;
    const file = severalFiles ? baseName(run.label).replace(/\.safetensors$/, "") : "";
    return html(
      "span",
      { class: "ads-chip", title: run.label },
      file && html("small", {}, `${file} `),
      blocks,
    );
  };
  return html("div.ads-queue", {}, note("next to go"), queue.map(chip), note("last to go"));
}

function readsTable(reads) {
  const line = (read) => {
    const place = read.ranges > 1 ? `in ${read.ranges} ranges` : `at ${formatCount(read.offset)}`;
    const what = `${formatBinary(read.bytes)} ${place}${read.streamed ? ", not kept" : ""}`;
    return row("td", [
      baseName(read.label),
      what,
      ...[read.hits, read.misses, read.evictions].map(formatCount),
    ]);
  };
  const head = row("th", ["File", "Read", "Hits", "Misses", "Evictions"]);
  return html("table.ads-reads", {}, html("thead", {}, head), html("tbody", {}, reads.map(line)));
}

function livePane(live) {
  const top = [
    html(
      "div.ads-title",
      {},
      html("b", {}, "Block cache"),
      note(`blocks of ${formatBinary(live.block_size)}`),
    ),
    html("div.ads-columns", {}, counters(live), budgetBar(live)),
  ];
  if (!live.reads.length && !live.files.length)
    return [...top, note("No reads yet. They will appear here as they happen.")];
  return [
    ...top,
    heading("Blocks, ranked by most recent use"),
    live.files.map((file) => fileStrip(file, live.blocks_held)),
    note(live.more_files > 0 && `and ${countOf(live.more_files, "file")} used less recently`),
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
    across: { domain: [low, high], ticks, format: (power) => formatBinary(2 ** power) },
    up: { domain: [0, 1], ticks: [0, 0.25, 0.5, 0.75, 1], format: formatPercent },
    caption: "hit rate by budget",
    marks: (x, y) => [
      ...curves.map((curve, index) =>
        polyline(
          curve.hit_rates.map((rate, at) => [x(powers[at]), y(rate)]),
          index ? "ads-line ads-other" : "ads-line",
        ),
      ),
      svg("circle", { cx: x(Math.log2(max_bytes)), cy: y(hit_rate), r: 5, class: "ads-point" }),
    ],
  });
}

function replayPane(replayed) {
  if (!replayed.reads) {
    return [
      note(
        replayed.is_partial
          ? "The latest read has too many blocks to replay. Try larger ones."
          : "Nothing to replay yet.",
      ),
    ];
  }
  const key = replayed.curves.flatMap((curve, index) => [
    html("i", { class: index ? "ads-dashed" : "ads-solid" }),
    `blocks of ${formatBinary(curve.block_size)}${index ? " (this cache)" : ""}`,
  ]);
  const which = `${replayed.is_partial ? "The latest " : ""}${countOf(replayed.reads, "read")}`;
  return [
    counters(replayed),
    hitRateChart(replayed),
    html("div.ads-key", {}, key),
    note(`${which}, replayed from an empty cache.`),
  ];
}

// The graph: drawn once for a scene, after which a step only changes states and numbers.

import { fill, isPresent, setData, svg } from "../../web/dom.js";
import { isScalar, onLane } from "./references.js";

const PADDING = 8;
const ROW = 17;
const ruler = document.createElement("canvas").getContext("2d");

export class GraphView {
  constructor(layer, { onPick, onInspect, onFocus }) {
    Object.assign(this, { layer, onPick, onInspect, onFocus });
  }

  draw(doc, scene) {
    Object.assign(this, { scene, layout: doc.layouts[scene.layout] });
    this.arrows = this.layout.arrows.map((arrow) => this.drawArrow(arrow));
    this.shapes = this.layout.shapes.map((shape) => this.drawShape(shape));
    this.boxes = this.shapes.filter((shape) => shape.kind === "box");
    this.tags = svg("g");
    const lanes = this.layout.lanes.map(([lane, x, y, right, bottom, nameX, nameY]) => [
      svg("rect.lane", { x, y, width: right - x, height: bottom - y, rx: 12 }),
      svg("text.lane-name.centred", { x: nameX, y: nameY + 4 }, `replica ${lane}`),
    ]);
    const elements = [...this.arrows, ...this.shapes].map((each) => each.element);
    fill(this.layer, arrowheads(), lanes, elements, this.tags);
    this.boxes[0].element.tabIndex = 0; // The graph is one stop for the Tab key.
  }

  drawArrow([edge, head, lane, points]) {
    const d = `M${points.slice(0, 2)}C${points.slice(2)}`;
    // An arrow from a collective to its lanes lights up with the edge into the collective.
    const litWith =
      edge ?? this.layout.arrows.find(([each, to]) => each !== null && to === head)?.[0];
    return { edge: litWith, isEdge: edge !== null, head, lane, element: svg("path.arrow", { d }) };
  }

  drawShape([kind, index, lane, left, top, right, bottom]) {
    const node = this.scene.nodes[index];
    const [width, height] = [right - left, bottom - top];
    const element = svg(`g.shape.${kind}.${node.role}`, {
      transform: `translate(${left} ${top})`,
      "data-name": node.name,
      "data-lane": lane,
      onclick: () => (kind === "box" ? this.onPick(index) : this.onInspect(index)),
    });
    const shape = { kind, index, lane, node, box: { left, top, width, height }, element };
    const outline = svg("rect.outline", { width, height, rx: kind === "stub" ? 10 : 8 });
    const centred = (text) => svg("text.centred", { x: width / 2, y: height / 2 + 4 }, text);
    if (kind === "box") this.drawBox(shape, outline);
    else fill(element, outline, centred(kind === "hub" ? node.label : node.name));
    return shape;
  }

  drawBox(shape, outline) {
    const { node, element, index } = shape;
    const { width, height } = shape.box;
    const { isCompact } = this.layout;
    const isFold = node.role === "fold";
    const room = width - 2 * PADDING;
    const widthWith = (text) => measure(node.name, "600 13px") + measure(text);
    const hasHub = this.layout.shapes.some(([kind, each]) => kind === "hub" && each === index);
    let operation = node.operation && !hasHub ? ` = ${node.operation}` : "";
    const canShorten = this.layout.isTerse && node.label?.length < node.operation?.length;
    if (canShorten && widthWith(operation) > room) operation = ` = ${node.label}`;
    const name = svg("tspan.name", node.name);
    const title = svg("text.title", { x: PADDING, y: isCompact ? 17 : 19 }, name, operation);
    squeeze(title, widthWith(operation), room - (isFold ? 16 : 0));
    const detail =
      !isCompact && node.detail && svg("text.detail", { x: PADDING, y: 35 }, node.detail);
    if (detail) squeeze(detail, measure(node.detail), room);
    // A compact box has its two numbers side by side, and leaves their labels to the legend.
    shape.rows = ["value", "derivative"].map((kind, i) => {
      const y = isCompact ? 34 : (detail ? 55 : 39) + i * ROW;
      const isLeft = isCompact && kind === "value";
      const x = isLeft ? PADDING : width - PADDING;
      const place = { x, y, "text-anchor": isLeft ? "start" : "end" };
      const label = isCompact ? null : svg("text.label", { x: PADDING, y });
      return { label, number: svg(`text.number.${kind}`, place) };
    });
    element.setAttribute("tabindex", -1);
    element.setAttribute("role", "button");
    element.setAttribute("aria-label", `${isFold ? "Open" : "Inspect"} ${node.name}${operation}`);
    element.addEventListener(
      "focus",
      () => element.matches(":focus-visible") && this.onFocus(shape.box),
    );
    fill(
      element,
      isFold && svg("rect.outline.behind", { x: 4, y: 4, width, height, rx: 8 }),
      outline,
      title,
      detail,
      shape.rows.map(({ label, number }) => [label, number]),
      isFold && this.inspectButton(index, width),
    );
  }

  get focused() {
    return this.boxes.find(({ element }) => element.matches(":focus"));
  }

  // Move the keyboard's focus by one node. It enters the graph at the node `start`, if there is one.
  moveFocus(change, start) {
    const { boxes, focused } = this;
    const entry = boxes.find(({ index }) => index === start) ?? boxes.at(change > 0 ? 0 : -1);
    const next = focused ? boxes.at((boxes.indexOf(focused) + change) % boxes.length) : entry;
    next.element.focus({ preventScroll: true, focusVisible: true });
  }

  inspectButton(index, width) {
    const onclick = (event) => {
      event.stopPropagation();
      this.onInspect(index);
    };
    return svg(
      "g.inspect",
      { transform: `translate(${width - 14} 14)`, onclick },
      svg("title", "Inspect without opening"),
      svg("circle", { r: 7 }),
      svg("path", { d: "M0 -1v4.5M0 -3.6v.2" }),
    );
  }

  // `known` is the last step whose numbers may be shown: a quiz holds it one behind `position`.
  show(timeline, { position, known, seed, selected, isColoured }) {
    const step = timeline.steps[position];
    const origin = this.scene.nodes[step.node]?.origin;
    const seeded = step.kind === "seed" ? step.rows.map(([index]) => index) : [];
    for (const shape of this.shapes) {
      const { index, node, element } = shape;
      let state = timeline.computedAt[index] <= position ? "done" : "waiting";
      if (index === step.node) state = step.kind === "backward" ? "upstream" : "active";
      if (index === step.tail || index === origin || seeded.includes(index)) state = "receiving";
      setData(element, "state", state);
      element.classList.toggle("selected", index === selected);
      const colour = isColoured && isPresent(node.level) ? sizeColour(node.level) : "";
      if (colour !== shape.colour) element.style.setProperty("--size", (shape.colour = colour));
      if (shape.rows) this.showNumbers(shape, timeline.rowsAt(index, known, seed));
    }
    const tags = [];
    for (const arrow of this.arrows) {
      const crossedAt = timeline.crossedAt.get(arrow.edge) ?? Infinity;
      const computedAt = timeline.computedAt[arrow.head];
      let state = computedAt > position ? "waiting" : computedAt < position ? "done" : "active";
      if (crossedAt <= position) state = crossedAt < position ? "crossed" : "crossing";
      setData(arrow.element, "state", state);
      if (state === "crossing" && known === position) tags.push(this.tag(arrow, step));
    }
    fill(this.tags, tags);
  }

  showNumbers(shape, rows) {
    const { lane, box } = shape;
    if (shape.shown?.every((row, i) => row === rows[i])) return;
    shape.shown = [rows[0], rows[1]];
    const texts = shape.shown.map((row) =>
      Array.isArray(row?.[1]) ? row[1][lane] : (row?.[1] ?? ""),
    );
    const widths = texts.map((text, i) => measure(text, i ? "600 12px" : "12px"));
    const room = box.width - 2 * PADDING;
    const crowding = this.layout.isCompact ? (widths[0] + widths[1]) / (room - 6) : 0;
    shape.rows.forEach(({ label, number }, i) => {
      const [word = "", , isPartial = false] = rows[i] ?? [];
      if (label) label.textContent = widths[i] + measure(word) + 4 <= room ? word : "";
      number.textContent = label && !word ? "" : texts[i]; // A roomy box has its detail already.
      number.classList.toggle("partial", isPartial);
      squeeze(number, widths[i], crowding > 1 ? widths[i] / crowding : room);
    });
  }

  // The contribution, riding on the edge that it crosses. Into a hub rides the upstream gradient.
  tag({ element, lane, isEdge }, { flows, upstream }) {
    const text = onLane(isEdge ? flows[0].contribution : upstream?.[0][1], lane);
    if (flows.length > 1 || !isScalar(text)) return null;
    const width = Math.max(20, measure(text, "600 12px") + 10);
    if (width > element.getTotalLength() + 4 * PADDING) return null; // It would hide the nodes' text.
    const { x, y } = element.getPointAtLength(element.getTotalLength() / 2 + 3);
    return svg(
      "g.tag",
      { transform: `translate(${x} ${y})` },
      svg("rect", { x: -width / 2, y: -9, width, height: 18, rx: 9 }),
      svg("text.centred", { y: 4 }, text),
    );
  }

  boxesOf(indices) {
    const boxes = (index) => this.shapes.filter((s) => s.kind !== "stub" && s.index === index);
    return indices.flatMap(boxes).map((shape) => shape.box);
  }
}

// A level is a percentage: below 0 for a gradient smaller than 1, and above 0 for a larger one.
function sizeColour(level) {
  if (level === "alarm") return "var(--alarm-wash)";
  const end = level < 0 ? "var(--small)" : "var(--large)";
  return `color-mix(in srgb, ${end} ${Math.abs(level)}%, var(--node))`;
}

function measure(text, font = "12px") {
  ruler.font = `${font} system-ui, sans-serif`;
  return ruler.measureText(text).width;
}

// The layout could only guess at the reader's fonts.
function squeeze(text, width, room) {
  if (width <= room) return text.removeAttribute("textLength");
  text.setAttribute("textLength", room);
  text.setAttribute("lengthAdjust", "spacingAndGlyphs");
}

function arrowheads() {
  const size = { markerWidth: 9, markerHeight: 9, markerUnits: "userSpaceOnUse" };
  const tip = { viewBox: "0 0 10 10", refX: 9, refY: 5, orient: "auto-start-reverse" };
  const marker = (id) =>
    svg("marker", { id, ...size, ...tip }, svg("path", { d: "M0 .8L10 5L0 9.2z" }));
  return svg("defs", ["waiting", "done", "active", "crossed", "crossing"].map(marker));
}

// The graph: drawn once for a scene, after which a step only changes states and numbers.

import { fill, isPresent, setData, svg } from "../../web/dom.js";
import {
  arrayOf,
  formatBrief,
  formatNumber,
  formatShape,
  isScalar,
  onLane,
  toNumber,
} from "../../web/numbers.js";
import { decadesOf, sizeColour } from "./trend.js";

const PADDING = 10;
const ROW = 17;
const ruler = document.createElement("canvas").getContext("2d");

export class GraphView {
  constructor(layer, { onPick, onInspect }) {
    Object.assign(this, { layer, onPick, onInspect });
  }

  draw(doc, scene) {
    Object.assign(this, { doc, scene, layout: doc.layouts[scene.layout] });
    this.arrows = this.layout.arrows.map((arrow) => this.drawArrow(arrow));
    this.shapes = this.layout.shapes.map((shape) => this.drawShape(shape));
    this.tags = svg("g");
    const lanes = this.layout.lanes.map(([lane, x, y, width, height]) => [
      svg("rect.lane", { x, y, width, height, rx: 12 }),
      svg("text.lane-name", { x: x + 10, y: y + 15 }, `replica ${lane}`),
    ]);
    const elements = [...this.arrows, ...this.shapes].map((each) => each.element);
    fill(this.layer, arrowheads(), lanes, elements, this.tags);
  }

  drawArrow([edge, head, lane, points]) {
    const d = `M${points.slice(0, 2)}C${points.slice(2)}`;
    // An arrow from a collective to its lanes lights up with the edge into the collective.
    const twin = edge ?? this.scene.edges.findIndex(([, to]) => to === head);
    return { edge: twin, isEdge: edge !== null, head, lane, element: svg("path.arrow", { d }) };
  }

  drawShape([kind, index, lane, x, y, width, height]) {
    const node = this.scene.nodes[index];
    const box = { left: x - width / 2, top: y - height / 2, width, height };
    const element = svg(`g.shape.${kind}.${node.role}`, {
      transform: `translate(${box.left} ${box.top})`,
      "data-name": node.name,
      "data-lane": lane,
      onclick: () => (kind === "box" ? this.onPick(index) : this.onInspect(index)),
    });
    const shape = { kind, index, lane, node, box, element };
    const outline = svg("rect.outline", { width, height, rx: kind === "stub" ? 10 : 8 });
    const centred = (text, y) => svg("text.centred", { x: width / 2, y }, text);
    if (kind === "stub") fill(element, outline, centred(node.name, 14));
    if (kind === "hub") fill(element, outline, centred(node.label, 26));
    if (kind === "box") this.drawBox(shape, outline);
    return shape;
  }

  drawBox(shape, outline) {
    const { node, element, index } = shape;
    const { width, height } = shape.box;
    const isFold = node.role === "fold";
    const operation = node.operation ? ` = ${node.operation}` : "";
    const title = svg(
      "text.title",
      { x: PADDING, y: 19 },
      svg("tspan.name", {}, node.name),
      operation,
    );
    const room = width - 2 * PADDING - (isFold ? 16 : 0);
    squeeze(title, measure(node.name, "600 13px") + measure(operation, "12px"), room);
    const detail = node.detail && svg("text.detail", { x: PADDING, y: 33 }, node.detail);
    if (detail) squeeze(detail, measure(node.detail, "10px"), width - 2 * PADDING);
    const row = (name, y) => ({
      label: svg("text.label", { x: PADDING, y }),
      number: svg(`text.number.${name}`, { x: width - PADDING, y }),
    });
    const top = node.detail ? 53 : 39;
    shape.rows = [row("value", top), row("derivative", top + ROW)];
    element.setAttribute("tabindex", 0);
    element.setAttribute("role", "button");
    element.setAttribute("aria-label", `${isFold ? "Open" : "Inspect"} ${node.name}${operation}`);
    element.addEventListener("keydown", (event) => event.key === "Enter" && this.onPick(index));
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

  inspectButton(index, width) {
    const onclick = (event) => {
      event.stopPropagation();
      this.onInspect(index);
    };
    return svg(
      "g.inspect",
      { transform: `translate(${width - 14} 14)`, onclick },
      svg("title", {}, "Inspect without opening"),
      svg("circle", { r: 7 }),
      svg("path", { d: "M0 -1v4.5M0 -3.6v.2" }),
    );
  }

  // `known` is the last step whose numbers may be shown: a quiz holds it one behind `position`.
  show(timeline, { position, known, seed, selected, isColoured }) {
    const step = timeline.steps[position];
    const origin = this.scene.nodes[step.node]?.origin;
    const decades = isColoured && decadesOf(this.scene);
    for (const shape of this.shapes) {
      const { index, node, element } = shape;
      let state = timeline.computedAt[index] <= position ? "done" : "waiting";
      if (index === step.node) state = step.kind === "backward" ? "upstream" : "active";
      if (index === step.tail || index === origin) state = "receiving";
      if (step.kind === "seed" && node.values.some((id) => id in this.scene.seeds)) {
        state = "receiving";
      }
      setData(element, "state", state);
      element.classList.toggle("selected", index === selected);
      const colour =
        decades && isPresent(node.size) ? sizeColour(toNumber(node.size), decades) : "";
      if (colour !== shape.colour) element.style.setProperty("--size", (shape.colour = colour));
      if (shape.rows) this.showNumbers(shape, timeline, known, seed);
    }
    const tags = [];
    for (const arrow of this.arrows) {
      const crossedAt = timeline.crossedAt.get(arrow.edge) ?? Infinity;
      const computedAt = timeline.computedAt[arrow.head];
      let state = computedAt > position ? "waiting" : computedAt < position ? "done" : "active";
      if (crossedAt <= position) state = crossedAt < position ? "crossed" : "crossing";
      setData(arrow.element, "state", state);
      const isTagged = state === "crossing" && known === position && arrow.isEdge;
      if (isTagged) tags.push(this.tag(arrow, step.crossing));
    }
    fill(this.tags, tags);
  }

  showNumbers({ node, index, lane, rows, box }, timeline, known, seed) {
    const isComputed = timeline.computedAt[index] <= known;
    const [id, ...others] = node.values;
    const value = this.doc.values[id];
    let first = ["", ""];
    let second = ["", ""];
    if (others.length) {
      const all = node.values.map((each) => onLane(this.doc.values[each].value, lane));
      if (isComputed && all.length === 2 && all.every(isScalar)) {
        first = ["values", all.map((x) => formatNumber(x, 4)).join(", ")];
      }
      const isComplete = isPresent(node.size) && timeline.turn < Infinity;
      if (isComplete && timeline.completeAt[index] <= known) {
        second = ["‖grad‖", formatNumber(node.size, 4)];
      }
    } else if (isComputed) {
      const shown = onLane(value.value, lane);
      const array = arrayOf(this.doc, shown);
      first = array ? ["shape", formatShape(array.shape)] : ["value", formatBrief(this.doc, shown)];
      const gradient = timeline.gradientAt(id, known);
      if (timeline.mode === "forward" && isPresent(value.tangents[seed])) {
        second = this.derivativeRow("tan", onLane(value.tangents[seed], lane));
      } else if (gradient) {
        second = this.derivativeRow("grad", onLane(gradient.total, lane));
        const { arrived, expected } = gradient;
        if (arrived < expected) second[0] = expected > 99 ? "so far" : `${arrived} of ${expected}`;
      }
    }
    [first, second].forEach(([label, number], i) => {
      if (rows[i].written === label + number) return;
      rows[i].written = label + number;
      const width = measure(number, "600 13px");
      const room = box.width - 2 * PADDING;
      rows[i].label.textContent = width + measure(label, "10px") + 4 <= room ? label : "";
      rows[i].number.textContent = number;
      squeeze(rows[i].number, width, room);
    });
  }

  derivativeRow(word, reference) {
    const array = arrayOf(this.doc, reference);
    if (array) return [`‖${word}‖`, formatNumber(array.norm, 4)];
    return [word === "tan" ? "tangent" : word, formatBrief(this.doc, reference)];
  }

  // The contribution, riding on the edge that it crosses.
  tag({ element, lane }, { flows }) {
    const contribution = onLane(flows[0].contribution, lane);
    if (flows.length > 1 || !isScalar(contribution)) return null;
    const text = formatNumber(contribution, element.getTotalLength() > 100 ? 5 : 4);
    const width = Math.max(20, measure(text, "600 11px") + 10);
    const { x, y } = element.getPointAtLength(element.getTotalLength() / 2 + 3);
    return svg(
      "g.tag",
      { transform: `translate(${x} ${y})` },
      svg("rect", { x: -width / 2, y: -9, width, height: 18, rx: 9 }),
      svg("text.centred", { y: 4 }, text),
    );
  }

  // The rectangles of these nodes; of the whole graph, given none.
  boxesOf(indices) {
    const [width, height] = this.layout.size;
    if (!indices) return [{ left: 0, top: 0, width: width + 4, height: height + 4 }];
    const boxes = (index) => this.shapes.filter((s) => s.kind !== "stub" && s.index === index);
    return indices.flatMap(boxes).map((shape) => shape.box);
  }
}

function measure(text, font) {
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
  return svg("defs", {}, ["waiting", "done", "active", "crossed", "crossing"].map(marker));
}

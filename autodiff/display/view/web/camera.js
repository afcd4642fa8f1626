// Which part of the graph is in sight: panning, zooming, fitting, following, and the minimap.

import { fill, svg } from "../../web/dom.js";

const MARGIN = 14;
const LEGIBLE = 11 / 12; // The smallest text has 12 pixels at scale 1.
const SMALLEST_FIT = 0.65; // A pane that is a little too small still starts with the whole graph.
const LARGEST_FIT = 1.45;
export const ZOOM_STEP = 1.3;

export class Camera {
  constructor(canvas, layer) {
    Object.assign(this, { canvas, layer, x: 0, y: 0, scale: 1, width: 0, height: 0 });
    this.whole = { width: 1, height: 1 };
    this.window = svg("rect.window");
    this.minimap = svg("svg.minimap", { "aria-hidden": "true", hidden: true });
    canvas.addEventListener("pointerdown", (event) => this.drag(event));
    canvas.addEventListener("wheel", (event) => this.wheel(event), { passive: false });
    for (const type of ["pointerdown", "pointermove"]) {
      this.minimap.addEventListener(type, (event) => event.buttons && this.jump(event));
    }
  }

  // Take on a new graph, of this size and with these boxes.
  load([width, height], boxes) {
    this.whole = { width: width + 4, height: height + 4 };
    const outlines = boxes.map(({ left, top, ...size }) =>
      svg("rect", { x: left, y: top, ...size }),
    );
    this.minimap.setAttribute("viewBox", `-10 -10 ${width + 24} ${height + 24}`);
    this.minimap.style.aspectRatio = Math.min(5, (width + 24) / (height + 24));
    fill(this.minimap, outlines, this.window);
  }

  measure() {
    ({ width: this.width, height: this.height } = this.canvas.getBoundingClientRect());
  }

  move(x, y, scale, glides = false) {
    Object.assign(this, { x, y, scale });
    this.layer.classList.toggle("gliding", glides);
    this.layer.style.transform = `translate(${x}px, ${y}px) scale(${scale})`;
    const seen = { x: -x, y: -y, width: this.width, height: this.height };
    for (const [name, length] of Object.entries(seen))
      this.window.setAttribute(name, length / scale);
    const [right, bottom] = [x + scale * this.whole.width, y + scale * this.whole.height];
    const seesAll = x >= 0 && y >= 0 && right <= this.width && bottom <= this.height;
    this.minimap.toggleAttribute("hidden", seesAll);
  }

  // Show the whole graph or, if that would be too small to read and need not be, its start.
  fit({ mustFit = false } = {}) {
    const across = (this.width - 2 * MARGIN) / this.whole.width;
    const down = (this.height - MARGIN) / this.whole.height;
    const fitting = Math.min(across, down, LARGEST_FIT);
    const scale = mustFit || fitting > SMALLEST_FIT ? fitting : LEGIBLE;
    const x = (this.width - scale * this.whole.width) / 2;
    const y = (this.height - scale * this.whole.height) / 2;
    this.move(Math.max(x, MARGIN), Math.max(y, MARGIN / 2), scale, mustFit);
  }

  // Bring boxes into sight: all if they fit, and otherwise the last.
  follow(boxes, glides) {
    if (!boxes.length) return;
    const axes = [
      ["left", "width", this.x],
      ["top", "height", this.y],
    ];
    const [x, y] = axes.map(([start, length, offset]) => {
      const room = this[length];
      const extent = (some) => [
        this.scale * Math.min(...some.map((box) => box[start])),
        this.scale * Math.max(...some.map((box) => box[start] + box[length])),
      ];
      let [low, high] = extent(boxes);
      if (high - low > room) [low, high] = extent(boxes.slice(-1));
      if (low + offset >= 0 && high + offset <= room) return offset;
      const spare = room - this.scale * this.whole[length];
      if (spare >= 0) return spare / 2;
      return Math.min(MARGIN, Math.max(spare - MARGIN, (room - low - high) / 2));
    });
    if (x !== this.x || y !== this.y) this.move(x, y, this.scale, glides);
  }

  // Centre on the place that is pressed in the minimap.
  jump({ clientX, clientY }) {
    const at = new DOMPoint(clientX, clientY).matrixTransform(
      this.minimap.getScreenCTM().inverse(),
    );
    this.move(this.width / 2 - this.scale * at.x, this.height / 2 - this.scale * at.y, this.scale);
  }

  zoom(factor, x = this.width / 2, y = this.height / 2) {
    const scale = Math.min(4, Math.max(0.01, this.scale * factor));
    const ratio = scale / this.scale;
    this.move(x - ratio * (x - this.x), y - ratio * (y - this.y), scale);
  }

  // A plain wheel is left to scroll the notebook. A pinch arrives as a wheel with Ctrl.
  wheel(event) {
    if (event.ctrlKey || event.metaKey) {
      const { left, top } = this.canvas.getBoundingClientRect();
      const factor = Math.exp(-Math.max(-40, Math.min(40, event.deltaY)) / 150);
      this.zoom(factor, event.clientX - left, event.clientY - top);
    } else if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) {
      this.move(this.x - event.deltaX, this.y, this.scale);
    } else return;
    event.preventDefault();
  }

  drag(down) {
    if (down.button !== 0) return;
    const { x, y, canvas } = this;
    const listening = new AbortController();
    const onMove = (event) => {
      const [dx, dy] = [event.clientX - down.clientX, event.clientY - down.clientY];
      if (!event.buttons) return listening.abort();
      // Capturing the pointer also keeps the end of a drag from counting as a click on a node.
      if (Math.hypot(dx, dy) > 4) canvas.setPointerCapture(down.pointerId);
      if (canvas.hasPointerCapture(down.pointerId)) this.move(x + dx, y + dy, this.scale);
    };
    canvas.addEventListener("pointermove", onMove, { signal: listening.signal });
    canvas.addEventListener("pointerup", () => listening.abort(), { signal: listening.signal });
  }
}

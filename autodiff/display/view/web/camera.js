// Which part of the graph is in sight: panning, zooming, fitting, and following the active node.

const MARGIN = 22;
const SMALLEST_FIT = 0.7;
const LARGEST_FIT = 1.45;
export const ZOOM_STEP = 1.3;

export class Camera {
  constructor(canvas, layer) {
    Object.assign(this, { canvas, layer, x: 0, y: 0, scale: 1, width: 0, height: 0 });
    canvas.addEventListener("pointerdown", (event) => this.drag(event));
    canvas.addEventListener("wheel", (event) => this.wheel(event), { passive: false });
  }

  measure() {
    ({ width: this.width, height: this.height } = this.canvas.getBoundingClientRect());
  }

  move(x, y, scale, glides = false) {
    Object.assign(this, { x, y, scale });
    this.layer.classList.toggle("gliding", glides);
    this.layer.style.transform = `translate(${x}px, ${y}px) scale(${scale})`;
  }

  // Show all of `whole` or, if that would be too small to read and need not be, its start.
  fit(whole, { mustFit = false } = {}) {
    const across = (this.width - 2 * MARGIN) / whole.width;
    const down = (this.height - 2 * MARGIN) / whole.height;
    const fitting = Math.min(across, down, LARGEST_FIT);
    const readable = down > 0.75 ? Math.min(down, 1) : 0.9;
    const scale = mustFit || fitting > SMALLEST_FIT ? fitting : readable;
    const x = (this.width - scale * whole.width) / 2;
    const y = (this.height - scale * whole.height) / 2;
    this.move(Math.max(x, MARGIN), y, scale, mustFit);
  }

  // Bring boxes into sight: all if they fit, and otherwise the last.
  follow(boxes, whole, glides) {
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
      if (high - low > room - MARGIN) [low, high] = extent(boxes.slice(-1));
      if (low + offset >= MARGIN / 2 && high + offset <= room - MARGIN / 2) return offset;
      const spare = room - this.scale * whole[length];
      if (spare >= 2 * MARGIN) return spare / 2;
      return Math.min(MARGIN, Math.max(spare - MARGIN, (room - low - high) / 2));
    });
    if (x !== this.x || y !== this.y) this.move(x, y, this.scale, glides);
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

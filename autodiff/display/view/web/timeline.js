// The steps of one scene in one mode, and what is known at each of them.

export class Timeline {
  constructor(doc, scene, mode) {
    Object.assign(this, { doc, scene, mode });
    this.steps = [{ kind: "start" }];
    this.computedAt = scene.nodes.map((node, index) =>
      node.op ? this.steps.push({ kind: "forward", node: index }) - 1 : 0,
    );
    this.turn = Infinity; // The step at which the backward pass begins.
    this.crossedAt = new Map(); // By edge.
    this.totals = new Map(); // By value: its gradient so far, at each step that changes it.
    this.completeAt = scene.nodes.map(() => 0);
    if (mode === "reverse" && scene.backward.length) this.addBackwardPass();
    this.steps.push({ kind: "end" });
  }

  get last() {
    return this.steps.length - 1;
  }

  // As in Python, -1 is the last.
  positionOf(step) {
    return step < 0 ? this.steps.length + step : step;
  }

  addBackwardPass() {
    const { scene } = this;
    this.turn = this.steps.push({ kind: "seed" }) - 1;
    this.completeAt.fill(this.turn);
    for (const [id, total] of Object.entries(scene.seeds)) {
      this.totals.set(Number(id), [{ at: this.turn, total }]);
    }
    for (const crossing of scene.backward) {
      const [tail, head] = scene.edges[crossing.edge];
      const at = this.steps.push({ kind: "backward", node: head, tail, crossing }) - 1;
      this.crossedAt.set(crossing.edge, at);
      this.completeAt[tail] = at;
      for (const { value, total, count } of crossing.flows) {
        if (!this.totals.has(value)) this.totals.set(value, []);
        this.totals.get(value).push({ at, total, arrived: count[1], expected: count[2] });
      }
    }
  }

  gradientAt(id, position) {
    return this.totals.get(id)?.findLast((entry) => entry.at <= position);
  }

  // The nodes that the view should keep in sight.
  focusAt(position) {
    const { kind, node, tail } = this.steps[position];
    if (kind === "backward") return [tail, node];
    if (kind === "forward") return [node];
    const nodes = this.scene.nodes;
    const firstOp = Math.max(
      0,
      nodes.findIndex((each) => each.op),
    );
    if (kind === "start") {
      return [...this.scene.edges.filter(([, head]) => head === firstOp).map(([t]) => t), firstOp];
    }
    const seeded = nodes.findLastIndex((each) => each.values.some((id) => id in this.scene.seeds));
    return kind === "seed" ? [Math.max(0, seeded)] : [];
  }
}

// The steps of one scene in one mode, and what is known at each of them.

export class Timeline {
  constructor(doc, scene, mode) {
    Object.assign(this, { doc, scene, mode });
    const isBackward = ({ kind }) => kind === "seed" || kind === "backward";
    this.steps = scene.steps.filter((step) => mode === "reverse" || !isBackward(step));
    this.computedAt = scene.nodes.map(() => 0);
    this.crossedAt = new Map(); // By edge.
    this.gradientRows = scene.nodes.map(() => []); // By node: each change, with its step.
    this.seedAt = Infinity; // The step at which the backward pass begins.
    this.steps.forEach((step, at) => {
      if (step.kind === "forward") this.computedAt[step.node] = at;
      if (step.kind === "seed") this.seedAt = at;
      if (step.kind === "backward") this.crossedAt.set(step.edge, at);
      for (const [node, ...row] of step.rows ?? []) this.gradientRows[node].push({ at, row });
    });
  }

  get last() {
    return this.steps.length - 1;
  }

  // As in Python, -1 is the last.
  positionOf(step) {
    return step < 0 ? this.steps.length + step : step;
  }

  // The two rows of numbers on a node: each is a label, a text, and whether it is a partial sum.
  rowsAt(index, position, seed) {
    const node = this.scene.nodes[index];
    if (this.computedAt[index] > position) return [];
    if (this.mode === "forward") return [node.valueRow, node.tangentRows?.[seed]];
    return [node.valueRow, this.gradientRows[index].findLast(({ at }) => at <= position)?.row];
  }

  // The nodes that the view should keep in sight.
  focusAt(position) {
    const { kind, node, tail, rows } = this.steps[position];
    if (kind === "backward") return [tail, node];
    if (kind === "forward") return [node];
    if (kind === "start") return [0, this.steps[1].node ?? 0];
    return kind === "seed" ? [rows.at(-1)[0]] : [];
  }
}

// The page's handle on the worker that runs Python.

export class Python {
  #worker;
  #isReady = false;
  #code = null; // What is running, or waiting for Python to load.

  /** `listener` gets the messages of runner.py, and a "status" whenever that changes. */
  constructor(listener) {
    this.listener = listener;
    this.#start();
  }

  get isBusy() {
    return this.#code !== null;
  }

  run(code) {
    if (!this.#worker || (this.#isReady && this.isBusy)) this.#start();
    this.#code = code;
    if (this.#isReady) this.#worker.postMessage(code);
    this.#report();
  }

  /** A static host cannot share memory with a worker, so the only way to stop one is to end it. */
  stop() {
    this.#code = null;
    if (this.#isReady) this.#start();
    this.#report();
  }

  #start() {
    this.#end();
    this.#worker = new Worker("worker.js", { type: "module" });
    this.#worker.onmessage = ({ data }) => this.#receive(data);
    this.#worker.onerror = (event) => this.#fail(event.message ?? "A file could not be loaded.");
  }

  #end() {
    this.#worker?.terminate();
    this.#worker = null;
    this.#isReady = false;
  }

  #receive(message) {
    if (message.kind === "ready") {
      this.#isReady = true;
      if (this.isBusy) this.#worker.postMessage(this.#code);
    } else if (message.kind === "finished") {
      this.#code = null;
    } else {
      return this.listener(message);
    }
    this.#report();
  }

  #fail(reason) {
    const what = this.#isReady ? "Python crashed" : "Python could not start";
    this.#end();
    this.#code = null;
    this.listener({ kind: "error", text: `${what}. Press Run to try again.\n${reason}` });
    this.#report();
  }

  #report() {
    const status = !this.#worker ? "failed" : !this.#isReady ? "loading" : this.isBusy ? "running" : "ready";
    this.listener({ kind: "status", status, isBusy: this.isBusy });
  }
}

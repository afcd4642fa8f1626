// Python runs here, away from the page, so that the page can always end it.

import runnerSource from "./runner.py";

async function start() {
  const { loadPyodide } = await import(new URL("python/load.js", location).href);
  const pyodide = await loadPyodide({ packages: ["autodiff-lab"] });
  pyodide.setStdin({ error: true });
  pyodide.FS.writeFile("runner.py", runnerSource);
  const runner = pyodide.pyimport("runner");
  const send = (json) => postMessage(JSON.parse(json));
  onmessage = ({ data: code }) => {
    runner.run(code, send);
    postMessage({ kind: "finished" });
  };
  postMessage({ kind: "ready" });
}

start().catch(reportError);

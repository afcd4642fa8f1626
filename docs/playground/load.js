// Pyodide's loader, with Graphviz added. The playground and JupyterLite both start Python here.

import createPyodideModule from "./pyodide.asm.js";
import { loadPyodide as loadPlainPyodide } from "./pyodide.js";
import { instance as loadGraphviz } from "./viz.js";

// Some hosts give a .wasm file the wrong media type, which a browser would refuse to compile.
const instantiateStreaming = WebAssembly.instantiateStreaming;
WebAssembly.instantiateStreaming = async (response, imports) => {
  const headers = { "Content-Type": "application/wasm" };
  try {
    return await instantiateStreaming(new Response((await response).body, { headers }), imports);
  } catch (error) {
    reportError(error); // Pyodide would only log it, and then wait for ever.
    throw error;
  }
};

export async function loadPyodide(options) {
  const indexURL = new URL(".", import.meta.url).href;
  const [pyodide, graphviz] = await Promise.all([
    loadPlainPyodide({ ...options, indexURL, createPyodideModule }),
    loadGraphviz(),
  ]);
  // autodiff/display/layout.py imports this module.
  pyodide.registerJsModule("viz_js", {
    render: (source, format) => graphviz.render(withFirstFonts(source), { format }),
  });
  return pyodide;
}

/** viz.js knows the widths of letters in common fonts, but would measure a list of fonts as Times. */
function withFirstFonts(source) {
  return source.replaceAll(/\bfontname="([^",]+),[^"]*"/g, 'fontname="$1"');
}

"""Shows a real Python widget in a page, with a bridge in place of the notebook's connection."""

import json

BRIDGE = """async ([source, state]) => {
  const listeners = {}, unsent = {};
  const apply = (changes) => {
    const differs = (name) => JSON.stringify(state[name]) !== JSON.stringify(changes[name]);
    const changed = Object.keys(changes).filter(differs);
    Object.assign(state, changes);
    changed.forEach((name) => (listeners[`change:${name}`] ?? []).forEach((call) => call()));
  };
  const model = {
    get: (name) => state[name],
    set(name, value) { unsent[name] = value; apply({ [name]: value }); },
    on: (event, call) => (listeners[event] ??= []).push(call),
    async save_changes() {
      const changes = { ...unsent };
      Object.keys(changes).forEach((name) => delete unsent[name]);
      apply(JSON.parse(await window.toPython(changes)));
    },
    send: async (content) => apply(JSON.parse(await window.toPython({}, content))),
  };
  window.fromPython = apply;
  const url = URL.createObjectURL(new Blob([source], { type: "text/javascript" }));
  (await import(url)).default.render({ model, el: document.body });
}"""


def mount(page, widget):
    """Returns a function that sends the widget's present state to the page."""

    def state():
        public = {key: value for key, value in widget.get_state().items() if key[0] != "_"}
        return json.dumps(public, allow_nan=False)

    def to_python(changes, message=None):
        widget.set_state(changes)
        if message is not None:
            widget._handle_custom_msg(message, [])
        return state()

    page.set_content("<!doctype html><body></body>")
    page.add_style_tag(content=widget._css)
    page.expose_function("toPython", to_python)
    page.evaluate(BRIDGE, [widget._esm, json.loads(state())])
    return lambda: page.evaluate("state => fromPython(JSON.parse(state))", state())

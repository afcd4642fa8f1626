// Building elements. Strings become text nodes, so a learner's names can never become markup.

// As in html("p.aside", { title: "Why" }, "Some ", "words"). The attributes may be left out.
function builder(namespace) {
  return (description, ...children) => {
    const attributes = children[0]?.constructor === Object ? children.shift() : {};
    const [tag, ...classes] = description.split(".");
    const element = document.createElementNS(namespace, tag);
    if (classes.length) element.setAttribute("class", classes.join(" "));
    for (const [name, value] of Object.entries(attributes)) {
      if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
      else if (isPresent(value)) element.setAttribute(name, value);
    }
    fill(element, children);
    return element;
  };
}

export const html = builder("http://www.w3.org/1999/xhtml");
export const svg = builder("http://www.w3.org/2000/svg");
export const mathml = builder("http://www.w3.org/1998/Math/MathML");

export function isPresent(value) {
  return value !== undefined && value !== null && value !== false;
}

export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter(isPresent));
}

// These two touch the page only on a change, which keeps a step quick on a large graph.

export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

export function setData(element, name, value) {
  if (element.dataset[name] !== value) element.dataset[name] = value;
}

export function joined(items, separator) {
  return items.flatMap((item, i) => (i ? [separator(), item] : [item]));
}

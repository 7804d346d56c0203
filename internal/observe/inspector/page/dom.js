// Builds and updates the page. Strings only ever become text nodes and attribute
// values, so nothing that comes from a cluster can become markup.

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (value !== undefined && value !== false) node.setAttribute(name, value);
  }
  node.append(...children.flat(Infinity).filter(child => child || child === 0));
  return node;
}

// h("a.link.muted", {href}, "text") makes an element. The attributes are optional.
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag || "div");
  const attributes = rest[0]?.constructor === Object ? rest.shift() : null;
  if (classes.length) node.className = classes.join(" ");
  return fill(node, attributes, rest);
}

export function svg(tag, attributes, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

// morph makes the children of shown equal those of wanted. It keeps the nodes that it
// can, so that an update costs the reader no selection, focus or click.
export function morph(shown, wanted) {
  const keyOf = node => node.dataset?.key;
  const keyed = new Map([...shown.childNodes].filter(keyOf).map(node => [keyOf(node), node]));
  let next = shown.firstChild;
  for (const node of [...wanted.childNodes]) {
    const old = keyOf(node) ? keyed.get(keyOf(node)) : next && !keyOf(next) && next;
    if (!old || old.nodeName !== node.nodeName) {
      shown.insertBefore(node, next);
      continue;
    }
    keyed.delete(keyOf(node));
    if (old === next) next = next.nextSibling;
    else shown.insertBefore(old, next);
    update(old, node);
  }
  while (next) {
    const surplus = next;
    next = next.nextSibling;
    surplus.remove();
  }
}

function update(old, node) {
  if (node.nodeType === Node.TEXT_NODE) {
    if (old.data !== node.data) old.data = node.data;
    return;
  }
  for (const name of old.getAttributeNames()) {
    if (!node.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of node.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  morph(old, node);
}

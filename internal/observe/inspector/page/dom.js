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

// morph makes the children of shown equal those of wanted. The focus and the selection stay,
// unless their nodes have no place in wanted.
export function morph(shown, wanted) {
  const focused = document.activeElement, selection = getSelection(), selected = selection.type === "Range";
  const ends = () => [selection.anchorNode, selection.anchorOffset, selection.focusNode, selection.focusOffset];
  const before = ends(), [from, start, to, end] = before;
  updateChildren(shown, wanted);

  // A node that is moved loses both, and a text that changes loses its end of the selection.
  if (focused !== document.activeElement && shown.contains(focused)) focused.focus({ preventScroll: true });
  if (selected && shown.contains(from) && shown.contains(to) && ends().some((part, i) => part !== before[i])) {
    const within = (node, offset) => Math.min(offset, node.length ?? node.childNodes.length);
    selection.setBaseAndExtent(from, within(from, start), to, within(to, end));
  }
}

const keyOf = node => node.dataset?.key;

// updateChildren keeps the nodes that it can: by their key or, without one, by their order.
function updateChildren(shown, wanted) {
  const wantedKeys = new Set([...wanted.childNodes].map(keyOf)), keyed = new Map();
  for (const node of [...shown.childNodes].filter(keyOf)) {
    if (wantedKeys.has(keyOf(node))) keyed.set(keyOf(node), node);
    else node.remove();
  }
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
  updateChildren(old, node);
}

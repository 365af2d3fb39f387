// @ts-check
// Changes a part of the page in place. Replacing it would lose the reader's scroll
// position and focus, which belong to particular nodes.

/** Nodes of one kind can be changed into each other. @type {(node: Node) => string} */
const kind = (node) => `${node.nodeName} ${node instanceof HTMLElement ? (node.dataset.key ?? "") : ""}`;

/** @type {(node: ChildNode, model: ChildNode) => void} */
function update(node, model) {
  if (node instanceof HTMLElement && model instanceof HTMLElement) {
    // The page's policy forbids setting style as an attribute.
    if (node.style.cssText !== model.style.cssText) node.style.cssText = model.style.cssText;
  }
  if (node instanceof Element && model instanceof Element) {
    for (const name of new Set([...node.getAttributeNames(), ...model.getAttributeNames()])) {
      const value = model.getAttribute(name);
      if (name === "style" || value === node.getAttribute(name)) continue;
      if (value === null) node.removeAttribute(name);
      else node.setAttribute(name, value);
    }
    patch(node, [...model.childNodes]);
  } else if (node.nodeValue !== model.nodeValue) {
    node.nodeValue = model.nodeValue;
  }
}

/** Makes the children of parent look like the models. @type {(parent: Element, models: ChildNode[]) => void} */
export function patch(parent, models) {
  const spare = Map.groupBy(parent.childNodes, kind);
  const children = models.map((model) => {
    const node = spare.get(kind(model))?.shift();
    if (node) update(node, model);
    return node ?? model;
  });
  for (const node of [...spare.values()].flat()) node.remove();
  // Moving a node would end its focus, so the others move round it.
  /** @type {ChildNode | null} */
  let previous = null;
  for (const node of children) {
    const pinned = node.parentNode === parent && node.contains(document.activeElement);
    /** @type {ChildNode | null} */
    const next = previous ? previous.nextSibling : parent.firstChild;
    if (node !== next && !pinned) parent.insertBefore(node, next);
    previous = node;
  }
}

// @ts-check
// Changes a part of the page in place. Replacing it would lose the reader's scroll
// position, focus and selection, all of which belong to particular nodes.

/** Nodes of one kind can be changed into each other. @type {(node: Node) => string} */
const kind = (node) => `${node.nodeName} ${node instanceof HTMLElement ? (node.dataset.key ?? "") : ""}`;

/**
 * Makes the children of parent look like the wanted ones. Whatever is selected stays
 * as it is, so that it can be copied.
 * @param {Element} parent
 * @param {ChildNode[]} wanted
 * @returns {boolean} false if the selection has kept something from changing
 */
export function patch(parent, wanted) {
  const selection = getSelection();
  const range = selection && !selection.isCollapsed ? selection.getRangeAt(0) : undefined;
  /** @type {(node: Node) => boolean} */
  const selected = (node) => range?.intersectsNode(node) ?? false;
  let whole = true;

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
      updateChildren(node, [...model.childNodes]);
    } else if (node.nodeValue !== model.nodeValue) {
      if (selected(node)) whole = false;
      else node.nodeValue = model.nodeValue;
    }
  }

  /** @type {(parent: Element, models: ChildNode[]) => void} */
  function updateChildren(parent, models) {
    const spare = Map.groupBy(parent.childNodes, kind);
    const children = models.map((model) => {
      const node = spare.get(kind(model))?.shift();
      if (node) update(node, model);
      return node ?? model;
    });
    for (const node of [...spare.values()].flat()) {
      if (selected(node)) whole = false;
      else node.remove();
    }
    // Moving a node would end its focus or selection, so the others move round it.
    /** @type {ChildNode | null} */
    let previous = null;
    for (const node of children) {
      const pinned = node.parentNode === parent && (selected(node) || node.contains(document.activeElement));
      /** @type {ChildNode | null} */
      const next = previous ? previous.nextSibling : parent.firstChild;
      if (node !== next && !pinned) parent.insertBefore(node, next);
      previous = node;
    }
  }

  updateChildren(parent, wanted);
  return whole;
}

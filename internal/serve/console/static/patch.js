// Brings a part of the page up to date in place, so that a refresh leaves the reader's focus, selection and
// scrolling alone. An element with a data-key is only ever updated from one with the same key.

/** @param {Node} node @returns {string} */
function identity(node) {
  return `${node.nodeName} ${node instanceof HTMLElement ? node.dataset.key ?? "" : ""}`;
}

/** @param {Node} node @returns {boolean} Whether it has the focus, or the start of the selection. */
export function inUse(node) {
  const selection = getSelection();
  return node.contains(document.activeElement) || selection?.isCollapsed === false && node.contains(selection.anchorNode);
}

/** @param {Element} target @param {Element} model Its children may be taken from it. */
export function patchChildren(target, model) {
  const spare = Map.groupBy(target.childNodes, identity);
  const wanted = [...model.childNodes].map((next) => {
    const old = spare.get(identity(next))?.shift();
    if (old) patch(old, next);
    return old ?? next;
  });
  for (const node of [...spare.values()].flat()) node.remove();

  // Moving a node would take the focus and the selection from it, so the others move around that one.
  let cursor = target.firstChild;
  for (const node of wanted) {
    if (node === cursor || inUse(node)) cursor = node.nextSibling;
    else target.insertBefore(node, cursor);
  }
}

/** @param {Node} target @param {Node} model */
function patch(target, model) {
  if (!(target instanceof Element && model instanceof Element)) {
    if (target.nodeValue !== model.nodeValue) target.nodeValue = model.nodeValue;
    return;
  }
  for (const name of target.getAttributeNames()) {
    if (!model.hasAttribute(name)) target.removeAttribute(name);
  }
  for (const { name, value } of model.attributes) {
    if (target.getAttribute(name) === value) continue;
    if (name === "style" && target instanceof HTMLElement) target.style.cssText = value; // the content policy forbids the attribute
    else target.setAttribute(name, value);
  }
  patchChildren(target, model);
}

// Changing the page in place. Users' text reaches it only as text nodes, as HTML that Jinja has escaped, or through
// Plotly as entities.

function element(tag, parent, properties = {}) {
  const made = Object.assign(document.createElement(tag), properties);
  parent?.append(made);
  return made;
}

const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const identity = (node) => `${node.nodeName} ${node.id || node.dataset?.key || node.classList?.[0] || ""}`;

// Make the children of `old` equal those of `fresh`, keeping every node that is still wanted. A kept node keeps its
// focus, scroll position, selection and open state. The scripts own whatever is marked data-scripted.
function patchChildren(old, fresh) {
  const unused = new Map();
  for (const node of old.childNodes) unused.set(identity(node), [...(unused.get(identity(node)) ?? []), node]);
  const wanted = [...fresh.childNodes].map((node) => patch(unused.get(identity(node))?.shift(), node));
  for (const node of [...unused.values()].flat()) node.remove();
  wanted.forEach((node, place) => {
    while (node.parentNode === old && old.childNodes[place] !== node && old.childNodes[place] instanceof Text) {
      old.childNodes[place].remove(); // so that white space moves, and not the element
    }
    if (old.childNodes[place] !== node) old.insertBefore(node, old.childNodes[place] ?? null);
  });
}

function patch(old, fresh) {
  if (!old) return fresh;
  if (!(old instanceof Element)) {
    if (old.data !== fresh.data) old.data = fresh.data;
  } else if (!old.hasAttribute("data-scripted")) {
    for (const { name } of [...old.attributes]) if (name !== "open" && !fresh.hasAttribute(name)) old.removeAttribute(name);
    for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
    patchChildren(old, fresh);
  }
  return old;
}

// Run `change`, then put what the reader was looking at back where it was in the window.
function keepingPlace(change) {
  const focused = document.activeElement;
  const scrolled = all(".scroller, pre").map((box) => [box, box.scrollLeft, box.scrollTop]);
  const anchors = scrollY ? landmarks(focused).map((node) => [node, node.getBoundingClientRect().top]) : [];
  change();
  for (const [box, left, top] of scrolled) if (box.scrollLeft !== left || box.scrollTop !== top) box.scrollTo(left, top);
  if (document.activeElement !== focused) {
    (focused.isConnected ? focused : scrolled.find(([box]) => box.closest("#trials"))?.[0])?.focus({ preventScroll: true });
  }
  const [anchor, top] = anchors.find(([node]) => node.isConnected) ?? [];
  if (anchor) scrollBy(0, anchor.getBoundingClientRect().top - top);
}

// The cards in the window, the likeliest to be read first: the one with the focus, then the one nearest the middle.
// At the end of the page the last card cannot reach the middle, so the bottom edge counts instead.
function landmarks(focused) {
  const line = scrollY + innerHeight >= document.documentElement.scrollHeight - 2 ? innerHeight : innerHeight / 2;
  const distance = (node, y) => Math.max(node.getBoundingClientRect().top - y, y - node.getBoundingClientRect().bottom, 0);
  const cards = all("main .card").filter((card) => distance(card, innerHeight / 2) < innerHeight / 2);
  const rank = (card) => (card.contains(focused) ? -1 : distance(card, line));
  return cards.sort((one, other) => rank(one) - rank(other));
}

// Makes elements, and brings the page in line with them. A string only ever becomes a text node.

export type Content = Node | string | false | undefined;

export const byId = <E extends HTMLElement>(id: string): E => document.getElementById(id) as E;

const present = (contents: Content[]): (Node | string)[] =>
  contents.filter((content) => !!content) as (Node | string)[];

/** The content security policy refuses a `style` attribute, and allows the same through the object model. */
function setAttribute(target: HTMLElement, name: string, value: string): void {
  if (name === 'style') target.style.cssText = value;
  else target.setAttribute(name, value);
}

export function element(tag: string, attributes: Record<string, string>, ...contents: Content[]): HTMLElement {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) setAttribute(made, name, value);
  made.append(...present(contents));
  return made;
}

export const emptyState = (text: string): HTMLElement => element('p', { class: 'empty' }, text);

export const definitions = (pairs: [term: string, value: string][]): HTMLElement[] =>
  pairs.map(([term, value]) => element('div', {}, element('dt', {}, term), element('dd', {}, value)));

/** Changes only what differs, so that the focus, the selection and what is unfolded stay. `data-key` is an identity. */
export function show(parent: HTMLElement, ...contents: Content[]): void {
  const focused = document.activeElement;
  patchChildren(parent, element('div', {}, ...contents));
  // An element loses the focus when it moves.
  if (focused !== document.activeElement && focused instanceof HTMLElement) focused.focus({ preventScroll: true });
}

function byIdentity(parent: HTMLElement): Map<string, ChildNode> {
  const identify = (node: Node, index: number): string =>
    `${node.nodeName} ${(node instanceof HTMLElement && node.dataset.key) || `at ${index}`}`;
  return new Map(Array.from(parent.childNodes, (node, index) => [identify(node, index), node]));
}

function patchChildren(parent: HTMLElement, model: HTMLElement): void {
  const [had, wanted] = [byIdentity(parent), byIdentity(model)];
  for (const [identity, node] of had) if (!wanted.has(identity)) node.remove();
  let next = parent.firstChild;
  for (const [identity, fresh] of wanted) {
    const node = had.get(identity) ?? fresh;
    if (node !== fresh) patch(node, fresh);
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

function patch(node: Node, model: Node): void {
  if (!(node instanceof HTMLElement && model instanceof HTMLElement)) {
    if (node.nodeValue !== model.nodeValue) node.nodeValue = model.nodeValue;
    return;
  }
  for (const name of node.getAttributeNames())
    if (!model.hasAttribute(name) && name !== 'open') node.removeAttribute(name);
  for (const { name, value } of model.attributes)
    if (node.getAttribute(name) !== value) setAttribute(node, name, value);
  patchChildren(node, model);
}

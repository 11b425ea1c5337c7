// The supervision trees.
import type { Tree, TreeNode } from '../views.ts';
import { processLink } from './detail.ts';
import { byId, type Content, element, emptyState, show } from './dom.ts';
import { counted, whole } from './format.ts';
import { Poll, silenceWarning } from './polling.ts';

const rest = (count = 0): Content => count > 0 && element('li', { class: 'quiet' }, `and ${whole(count)} more`);

function item({ label, restarts, process, children, otherChildren }: TreeNode, key: string): HTMLElement {
  const isHere = typeof process === 'object';
  const line = element(
    'div',
    { class: `node ${!isHere ? process : children ? 'supervisor' : 'worker'}` },
    isHere ? processLink(process.id, label) : element('span', {}, label),
    element('span', { class: 'quiet' }, isHere ? `#${process.id}` : process),
    restarts > 0 && element('span', { class: 'badge' }, counted(restarts, 'restart')),
  );
  const branch = children?.map((child) => item(child, `child ${child.label}`));
  return element(
    'li',
    { 'data-key': key },
    line,
    branch && element('ul', { class: 'branch' }, ...branch, rest(otherChildren)),
  );
}

function showTree(tree: Tree): void {
  const roots = tree.roots.map((root) => item(root, `root ${typeof root.process === 'object' && root.process.id}`));
  show(
    byId('tree'),
    roots.length > 0
      ? element('ul', {}, ...roots, rest(tree.otherSupervisors))
      : emptyState('No supervisor or pool is running.'),
    silenceWarning(tree),
  );
}

new Poll(() => 'tree', showTree);

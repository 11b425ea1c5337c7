// A real package: classes, regular expressions and string building, rendering real Markdown.
import { marked } from 'marked';
import { readPackageFile } from './support/package-file.js';

const markdown = ['marked/README.md', 'acorn/README.md', 'acorn/CHANGELOG.md'].map(readPackageFile).join('\n');

export function run() {
  return marked.parse(markdown).length;
}

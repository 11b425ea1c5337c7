/** Blank for a figure that was not measured; "failed" for NaN. */
export function formatFigure(figure, unit = '') {
  if (figure === undefined) return '';
  if (Number.isNaN(figure)) return 'failed';
  return `${Math.abs(figure) >= 100 ? Math.round(figure) : figure.toPrecision(3)} ${unit}`.trim();
}

/** A heading and a table, padded so that it also reads well in a terminal. */
export function formatTable({ heading, columns, rows }) {
  const widths = columns.map((column, i) => Math.max(3, column.length, ...rows.map((row) => row[i].length)));
  const line = (cells) => `| ${cells.map((cell, i) => cell.padEnd(widths[i])).join(' | ')} |`;
  const rule = widths.map((width) => '-'.repeat(width));
  return [`## ${heading}`, '', ...[columns, rule, ...rows].map(line)].join('\n');
}

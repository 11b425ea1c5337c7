// The kinds of goal. Each compares Heddle's figure with a baseline's; less is better.
import { formatFigure } from './markdown.js';

const formatRatio = (ratio) => `${ratio.toFixed(2)}×`;

export const speedUp = {
  compare: (heddle, baseline) => baseline / heddle,
  format: (ratio) => `${formatRatio(ratio)} the speed`,
};

const cost = { compare: (heddle, baseline) => heddle / baseline, format: (ratio) => `${ratio.toFixed(3)}× the cost` };

export const speedUpOf = (least) => ({ ...speedUp, text: `≥ ${least}× the speed`, isMet: (ratio) => ratio >= least });
export const costAtMost = (most) => ({ ...cost, text: `≤ ${most}× the cost`, isMet: (ratio) => ratio <= most });
export const costUnder = (bound) => ({ ...cost, text: `< ${bound}× the cost`, isMet: (ratio) => ratio < bound });

/** For the one kind of figure of which more is better. */
export const rateAtLeast = (least) => ({ ...speedUpOf(least), compare: (heddle, baseline) => heddle / baseline });

export const extraAtMost = (most, unit) => ({
  compare: (heddle, baseline) => heddle - baseline,
  format: (extra) => `${extra < 0 ? '' : '+'}${formatFigure(extra, unit)}`,
  text: `≤ +${most} ${unit}`,
  isMet: (extra) => extra <= most,
});

/** For a figure that is itself a distance from the ideal, and so has no baseline. */
export const atMost = (most, unit) => ({
  compare: (heddle) => heddle,
  format: (distance) => `${formatFigure(distance, unit)} off`,
  text: `≤ ${most} ${unit} off`,
  isMet: (distance) => distance <= most,
});

/** A bound on Heddle's own figure. The baseline is only shown beside it. */
export const within = (most, unit) => ({
  compare: (heddle) => heddle,
  format: () => '',
  text: `≤ ${most} ${unit}`,
  isMet: (figure) => figure <= most,
});

export const GOAL_COLUMNS = ['Workload', 'Heddle', 'Against', 'Its figure', 'Comparison', 'Goal', 'Met'];

/** A row under GOAL_COLUMNS. `shortfall` names a condition, other than the figure, that Heddle missed. */
export function goalRow({ title, unit, heddle, against, baseline, goal, shortfall }) {
  const comparison = goal.compare(heddle, baseline);
  const isKnown = Number.isFinite(comparison);
  let verdict = '';
  if (goal.isMet && !isKnown) verdict = 'not measured';
  else if (shortfall) verdict = `**no**: ${shortfall}`;
  else if (goal.isMet) verdict = goal.isMet(comparison) ? 'yes' : '**no**';
  return [
    title,
    formatFigure(heddle, unit),
    against,
    formatFigure(baseline, unit),
    isKnown ? goal.format(comparison) : '',
    goal.text ?? 'none',
    verdict,
  ];
}

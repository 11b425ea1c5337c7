const ascending = (numbers) => numbers.toSorted((a, b) => a - b);

export function median(numbers) {
  const sorted = ascending(numbers);
  const middle = (sorted.length - 1) / 2;
  return (sorted[Math.floor(middle)] + sorted[Math.ceil(middle)]) / 2;
}

export const percentile = (numbers, rank) => ascending(numbers)[Math.ceil((numbers.length * rank) / 100) - 1];

export const geometricMean = (numbers) =>
  numbers.reduce((product, number) => product * number, 1) ** (1 / numbers.length);

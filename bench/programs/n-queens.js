// Recursion with backtracking, and a small call in the innermost loop.

function isSafe(columns, row, column) {
  for (let earlier = 0; earlier < row; earlier++) {
    const offset = Math.abs(columns[earlier] - column);
    if (offset === 0 || offset === row - earlier) return false;
  }
  return true;
}

function countSolutions(columns, row) {
  if (row === columns.length) return 1;
  let solutions = 0;
  for (let column = 0; column < columns.length; column++) {
    if (!isSafe(columns, row, column)) continue;
    columns[row] = column;
    solutions += countSolutions(columns, row + 1);
  }
  return solutions;
}

export function run() {
  return countSolutions(new Array(10).fill(0), 0);
}

// What the Node peers' Savina workloads have in common: their shapes, and the work that is done between messages.
// The workloads follow the descriptions in Imam and Sarkar, "Savina: An Actor Benchmark Suite" (AGERE 2014).

export const ACCOUNTS = 1000;
export const PHILOSOPHERS = 20;
export const BIG_ACTORS = 120;
export const CHAMENEOS = 100;
export const SINKS = 60;
export const BUFFER_SIZE = 50;
/** There are as many consumers. */
export const PRODUCERS = 40;
export const LIST_CLIENTS = 20;
export const QUEEN_WORKERS = 20;
/** A board with this many queens is searched whole, by one worker. */
export const QUEEN_THRESHOLD = 4;
export const TRAPEZOID_WORKERS = 100;
/** The matrix of distances has this many blocks each way. */
export const BLOCKS = 6;

/** Every peer draws the same numbers, all below 65,537. */
export const nextRandom = (seed) => (seed * 75 + 74) % 65_537;

/** Money goes only to a later account, so no two accounts wait for each other. */
export function transferOf(seed) {
  const source = seed % (ACCOUNTS * 0.8);
  return { source, target: source + 1 + (nextRandom(seed) % (ACCOUNTS - 1 - source)), amount: 1 + (seed % 100) };
}

/** Two chameneos of different colours both take the third. */
export const complement = (own, other) => (own === other ? own : 3 - own - other);

export class SortedList {
  head = null;

  add(value) {
    if (this.head === null || value <= this.head.value) this.head = { value, next: this.head };
    else {
      let node = this.head;
      while (node.next !== null && node.next.value < value) node = node.next;
      node.next = { value, next: node.next };
    }
  }

  contains(value) {
    let node = this.head;
    while (node !== null && node.value < value) node = node.next;
    return node !== null && node.value === value;
  }

  /** It depends on the order. */
  checksum() {
    let sum = 0;
    for (let node = this.head, place = 1; node !== null; node = node.next) sum += node.value * place++;
    return sum;
  }
}

/** `board` holds the column of the queen in each row so far. */
export function isSafe(board, rows, column) {
  for (let row = 0; row < rows; row++) {
    const offset = board[row] - column;
    if (offset === 0 || offset === rows - row || offset === row - rows) return false;
  }
  return true;
}

export function countSolutions(board, rows, size) {
  if (rows === size) return 1;
  let count = 0;
  for (let column = 0; column < size; column++) {
    if (!isSafe(board, rows, column)) continue;
    board[rows] = column;
    count += countSolutions(board, rows + 1, size);
  }
  return count;
}

/** It is integrated from 1 to 5. */
export const curve = (x) => (Math.sin(x * x * x - 1) / (x + 1)) * Math.sqrt(1 + Math.exp(Math.sqrt(2 * x)));

/** One worker's part of the area under `pieces` trapezoids. */
export function areaOf(worker, pieces) {
  const width = 4 / pieces;
  const end = Math.floor((pieces * (worker + 1)) / TRAPEZOID_WORKERS);
  let area = 0;
  for (let i = Math.floor((pieces * worker) / TRAPEZOID_WORKERS); i < end; i++)
    area += ((curve(1 + i * width) + curve(1 + (i + 1) * width)) * width) / 2;
  return area;
}

export const edgeLength = (from, to) => (from === to ? 0 : 1 + (nextRandom(nextRandom(from * 601 + to)) % 1000));

/** A square of the matrix of distances. */
export class Block {
  constructor(row, column, side) {
    this.side = side;
    this.cells = new Int32Array(side * side);
    for (let i = 0; i < side; i++)
      for (let j = 0; j < side; j++) this.cells[i * side + j] = edgeLength(row * side + i, column * side + j);
  }

  row(i) {
    return this.cells.slice(i * this.side, (i + 1) * this.side);
  }

  column(j) {
    const column = new Int32Array(this.side);
    for (let i = 0; i < this.side; i++) column[i] = this.cells[i * this.side + j];
    return column;
  }

  /** A step of Floyd and Warshall's algorithm, given the distances to one node and from it. */
  relax(to, from) {
    const { cells, side } = this;
    for (let i = 0; i < side; i++) {
      for (let j = 0; j < side; j++) {
        const distance = to[i] + from[j];
        if (distance < cells[i * side + j]) cells[i * side + j] = distance;
      }
    }
  }

  total() {
    return this.cells.reduce((sum, distance) => sum + distance, 0);
  }
}

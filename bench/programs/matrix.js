// A tight triple loop over typed arrays, where any cost at a loop's back edge shows most.
import { seededRandom } from './support/random.js';

function randomMatrix(size, random) {
  const matrix = new Float64Array(size * size);
  for (let i = 0; i < matrix.length; i++) matrix[i] = random(100) / 8;
  return matrix;
}

function multiply(left, right, size) {
  const product = new Float64Array(size * size);
  for (let row = 0; row < size; row++) {
    for (let column = 0; column < size; column++) {
      let sum = 0;
      for (let k = 0; k < size; k++) sum += left[row * size + k] * right[k * size + column];
      product[row * size + column] = sum;
    }
  }
  return product;
}

export function run() {
  const size = 250;
  const random = seededRandom(2);
  let sum = 0;
  for (const cell of multiply(randomMatrix(size, random), randomMatrix(size, random), size)) sum += cell;
  return sum;
}

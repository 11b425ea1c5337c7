// Map, Set and their iterators: breadth-first searches of a random graph.
import { seededRandom } from './support/random.js';

function randomGraph(size) {
  const random = seededRandom(5);
  const graph = new Map();
  for (let node = 0; node < size; node++) graph.set(node, new Set());
  for (const [node, neighbours] of graph) {
    for (let i = 0; i < 3; i++) {
      const other = random(size);
      neighbours.add(other);
      graph.get(other).add(node);
    }
  }
  return graph;
}

function distancesFrom(graph, origin) {
  const distances = new Map([[origin, 0]]);
  // A Map's iterator sees later entries, so the Map is also the queue.
  for (const [node, distance] of distances) {
    for (const neighbour of graph.get(node)) {
      if (!distances.has(neighbour)) distances.set(neighbour, distance + 1);
    }
  }
  return distances;
}

export function run() {
  const graph = randomGraph(5000);
  let sum = 0;
  for (let origin = 0; origin < 20; origin++) {
    for (const distance of distancesFrom(graph, origin).values()) sum += distance;
  }
  return sum;
}

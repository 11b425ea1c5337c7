// Floating-point arithmetic on the fields of small objects, in short nested loops.
import { seededRandom } from './support/random.js';

function accelerate(bodies, seconds) {
  for (let i = 0; i < bodies.length; i++) {
    const body = bodies[i];
    for (let j = i + 1; j < bodies.length; j++) {
      const other = bodies[j];
      const dx = body.x - other.x;
      const dy = body.y - other.y;
      const squared = dx * dx + dy * dy + 0.01;
      const pull = seconds / (squared * Math.sqrt(squared));
      body.vx -= dx * other.mass * pull;
      body.vy -= dy * other.mass * pull;
      other.vx += dx * body.mass * pull;
      other.vy += dy * body.mass * pull;
    }
  }
}

function move(bodies, seconds) {
  for (const body of bodies) {
    body.x += body.vx * seconds;
    body.y += body.vy * seconds;
  }
}

export function run() {
  const random = seededRandom(1);
  const spread = () => random(2000) / 100 - 10.005;
  const bodies = Array.from({ length: 8 }, () => ({
    x: spread(),
    y: spread(),
    vx: spread() / 20,
    vy: spread() / 20,
    mass: 11 + spread(),
  }));
  for (let step = 0; step < 100_000; step++) {
    accelerate(bodies, 0.001);
    move(bodies, 0.001);
  }
  return bodies.reduce((energy, { mass, vx, vy }) => energy + (mass * (vx * vx + vy * vy)) / 2, 0);
}

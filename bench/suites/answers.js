// What the workloads must compute, by other means than the peers use.
import { RECORD_BYTES, STRIDE, VARIANTS } from '../peers/messages.js';

export const sumBelow = (n) => (n * (n - 1)) / 2;

export function fibonacci(n) {
  let [current, next] = [0, 1];
  for (let i = 0; i < n; i++) [current, next] = [next, current + next];
  return current;
}

// xorshift is linear over GF(2): a seed's outcome is the xor of its bits' outcomes.
function linearXorshift(rounds) {
  const basis = Array.from({ length: 32 }, (_, bit) => {
    let bits = 1n << BigInt(bit);
    for (let i = 0; i < rounds; i++) {
      bits ^= BigInt.asUintN(32, bits << 13n);
      bits ^= bits >> 17n;
      bits ^= BigInt.asUintN(32, bits << 5n);
    }
    return Number(bits);
  });
  return (seed) => basis.reduce((bits, outcome, bit) => ((seed >>> bit) & 1 ? bits ^ outcome : bits), 0);
}

function sumOver(n, term) {
  let sum = 0;
  for (let i = 0; i < n; i++) sum += term(i);
  return sum;
}

export function fanoutSum(n) {
  const outcome = linearXorshift(2000);
  return sumOver(n, (i) => outcome(i + 1)) >>> 0;
}

export function treeSum(n) {
  const [light, heavy] = [500, 50_000].map(linearXorshift);
  return sumOver(n, (i) => (i % 64 === 0 ? heavy : light)(i + 1)) >>> 0;
}

export const pipelineCents = (n) => sumOver(n, (id) => (id % 10 === 0 ? 0 : ((id % 7) + 1) * 300));

function isPrime(number) {
  for (let divisor = 2; divisor * divisor <= number; divisor++) if (number % divisor === 0) return false;
  return number > 1;
}

export const sumOfPrimesBelow = (limit) => sumOver(limit, (number) => (isPrime(number) ? number : 0));

const RECORD_TEXT_LENGTH = 'Customer 000000'.length + 'customer.000000@example.com'.length;
const CODE_OF_A = 97;
const sumOfSamples = (length, valueAt) => sumOver(Math.ceil(length / STRIDE), (i) => valueAt(i * STRIDE));

const MESSAGE_CHECKSUMS = {
  records: (bytes, variant) => sumBelow(bytes / RECORD_BYTES) + (bytes / RECORD_BYTES) * (RECORD_TEXT_LENGTH + variant),
  string: (bytes, variant) => sumOfSamples(bytes, (at) => CODE_OF_A + variant + (at % 10)),
  typed: (bytes, variant) => sumOfSamples(bytes / 4, (at) => at + variant),
};

export function messageSum(kind, bytes, n) {
  const checksums = Array.from({ length: VARIANTS }, (_, variant) => MESSAGE_CHECKSUMS[kind](bytes, variant));
  return sumOver(n, (i) => checksums[i % VARIANTS]);
}

// Classes: #private fields and methods, getters, inheritance and polymorphic calls, in an AVL tree.
import { seededRandom } from './support/random.js';

class Tree {
  get height() {
    return 0;
  }
  insert(key) {
    return new Branch(key, this);
  }
  has() {
    return false;
  }
}

class Branch extends Tree {
  #key;
  #left;
  #right;
  #height = 1;

  constructor(key, empty) {
    super();
    this.#key = key;
    this.#left = empty;
    this.#right = empty;
  }
  get height() {
    return this.#height;
  }
  get #lean() {
    return this.#right.height - this.#left.height;
  }
  insert(key) {
    if (key < this.#key) this.#left = this.#left.insert(key);
    else if (key > this.#key) this.#right = this.#right.insert(key);
    return this.#rebalance();
  }
  has(key) {
    return key === this.#key || (key < this.#key ? this.#left : this.#right).has(key);
  }
  #rebalance() {
    if (this.#lean > 1) {
      if (this.#right.#lean < 0) this.#right = this.#right.#rotateRight();
      return this.#rotateLeft();
    }
    if (this.#lean < -1) {
      if (this.#left.#lean > 0) this.#left = this.#left.#rotateLeft();
      return this.#rotateRight();
    }
    return this.#measure();
  }
  #rotateLeft() {
    const root = this.#right;
    this.#right = root.#left;
    root.#left = this.#measure();
    return root.#measure();
  }
  #rotateRight() {
    const root = this.#left;
    this.#left = root.#right;
    root.#right = this.#measure();
    return root.#measure();
  }
  #measure() {
    this.#height = 1 + Math.max(this.#left.height, this.#right.height);
    return this;
  }
}

export function run() {
  const random = seededRandom(3);
  let tree = new Tree();
  let found = 0;
  for (let i = 0; i < 30_000; i++) {
    tree = tree.insert(random(50_000));
    if (tree.has(random(50_000))) found++;
  }
  return found * 100 + tree.height;
}

// One hot loop around a switch: a stack machine that runs a checksum loop.

const PUSH = 0;
const LOAD = 1;
const STORE = 2;
const ADD = 3;
const MULTIPLY = 4;
const REMAINDER = 5;
const JUMP_UNLESS_ZERO = 6;
const HALT = 7;

function interpret(code, variables) {
  const stack = new Int32Array(16);
  let top = -1;
  let position = 0;
  for (;;) {
    switch (code[position++]) {
      case PUSH:
        stack[++top] = code[position++];
        break;
      case LOAD:
        stack[++top] = variables[code[position++]];
        break;
      case STORE:
        variables[code[position++]] = stack[top--];
        break;
      case ADD:
        top--;
        stack[top] += stack[top + 1];
        break;
      case MULTIPLY:
        top--;
        stack[top] *= stack[top + 1];
        break;
      case REMAINDER:
        top--;
        stack[top] %= stack[top + 1];
        break;
      case JUMP_UNLESS_ZERO:
        position = stack[top--] === 0 ? position + 1 : code[position];
        break;
      case HALT:
        return stack[top];
      default:
        throw new Error(`Unknown instruction at ${position - 1}`);
    }
  }
}

export function run() {
  const [counter, hash] = [0, 1];
  const statements = [
    [LOAD, hash, PUSH, 31, MULTIPLY, LOAD, counter, ADD, PUSH, 1_000_003, REMAINDER, STORE, hash],
    [LOAD, counter, PUSH, -1, ADD, STORE, counter],
    [LOAD, counter, JUMP_UNLESS_ZERO, 0],
    [LOAD, hash, HALT],
  ];
  return interpret(Int32Array.from(statements.flat()), Int32Array.of(500_000, 1));
}

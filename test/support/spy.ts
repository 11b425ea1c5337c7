/** Loaded before Heddle, to get hold of the shared memory. What has ever been used of it is no longer zero. */
export const SPY = `
  const Real = SharedArrayBuffer;
  let words;
  globalThis.SharedArrayBuffer = function (bytes) {
    if (bytes < 2 ** 24) return new Real(bytes);
    globalThis.SharedArrayBuffer = Real;
    words = new Int32Array(new Real(bytes));
    return words.buffer;
  };
  export function sharedBytes() {
    let end = 0;
    for (let at = 0; at < end + 2 ** 19; at++) if (words[at] !== 0) end = at;
    return 4 * end;
  }`;

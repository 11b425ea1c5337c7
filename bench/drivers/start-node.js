// start-heddle.js without Heddle.
console.log(await Promise.resolve().then(() => 6 * 7));

// The smallest program that uses Heddle.
import { go } from 'heddle';

console.log(await go(() => 6 * 7));

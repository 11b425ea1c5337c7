// Asks of a program's observer what an open page does, with no browser to take the cores.
import { get } from 'node:http';
import { createInterface } from 'node:readline';

const POLL_MS = 1000;

/** Reads the child's stderr for the address, if it prints one, and passes the rest on. It counts the answers. */
export function openPage(child) {
  const page = { answers: 0 };
  createInterface(child.stderr).on('line', (line) => {
    const address = /^heddle: observer at (http:\/\/127\.0\.0\.1:\S+)/.exec(line)?.[1];
    if (address === undefined) return console.error(line);
    // A request fails when the program ends.
    const ignore = () => {};
    const ask = (route) =>
      get(address + route, (response) => {
        if (response.statusCode !== 200) throw new Error(`The observer answered ${route} with ${response.statusCode}`);
        page.answers++;
        response.on('error', ignore).resume();
      }).on('error', ignore);
    const poll = () => ['processes', 'tree'].forEach(ask);
    ask('news');
    poll();
    setInterval(poll, POLL_MS).unref();
  });
  return page;
}

// The observer's web server. It only shows: no request changes the program.
//
// Any user of the machine can reach loopback, and any site can make a browser do so. So each path starts with a secret
// token, and a request must name loopback as its host, which one to a site's own name, rebound to loopback, does not.
import { randomBytes, timingSafeEqual } from 'node:crypto';
import { once } from 'node:events';
import { readFile } from 'node:fs/promises';
import { createServer, type IncomingMessage, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { LONGEST_SEARCH, MOST_ROWS, type Query, SORT_KEYS } from '../views.ts';
import type { Newsroom } from './newsroom.ts';
import { askForProcess, askForTable } from './questions.ts';
import { askForTree } from './tree.ts';

const LOOPBACK = '127.0.0.1';
/** With any port, since a tunnel may have another. */
const OWN_HOST = /^(127\.0\.0\.1|localhost|\[::1\])(:\d+)?$/i;

const POLICY = [
  "default-src 'none'",
  ...['script', 'style', 'img', 'connect'].map((kind) => `${kind}-src 'self'`),
  ...['base-uri', 'form-action', 'frame-ancestors'].map((directive) => `${directive} 'none'`),
  "require-trusted-types-for 'script'",
];

const HEADERS = {
  'content-security-policy': POLICY.join('; '),
  'cross-origin-opener-policy': 'same-origin',
  'cross-origin-resource-policy': 'same-origin',
  'referrer-policy': 'no-referrer',
  'x-content-type-options': 'nosniff',
  'cache-control': 'no-store',
};

const FILES = new Map([
  ['', ['index.html', 'text/html']],
  ['page.js', ['page.js', 'text/javascript']],
  ['page.css', ['page.css', 'text/css']],
  ['icon.svg', ['icon.svg', 'image/svg+xml']],
]);

class HttpError extends Error {
  readonly status: number;

  constructor(status: number, message: string) {
    super(message);
    this.status = status;
  }
}

function choice<T extends string>(parameters: URLSearchParams, name: string, choices: readonly T[], usual: T): T {
  const text = (parameters.get(name) ?? usual) as T;
  if (choices.includes(text)) return text;
  throw new HttpError(400, `"${name}" must be one of ${choices.join(', ')}`);
}

function wholeNumber(name: string, text: string | null, least: number, most: number): number {
  if (/^\d+$/.test(text ?? '') && Number(text) >= least && Number(text) <= most) return Number(text);
  throw new HttpError(400, `"${name}" must be a whole number from ${least} to ${most}`);
}

function queryFrom(parameters: URLSearchParams): Query {
  const search = parameters.get('search') ?? '';
  if (search.length > LONGEST_SEARCH) throw new HttpError(400, `"search" may have ${LONGEST_SEARCH} characters`);
  return {
    sort: choice(parameters, 'sort', SORT_KEYS, 'cpu'),
    isDescending: choice(parameters, 'order', ['ascending', 'descending'], 'descending') === 'descending',
    limit: wholeNumber('limit', parameters.get('limit') ?? '50', 1, MOST_ROWS),
    search,
  };
}

function ask(route: string, parameters: URLSearchParams, signal: AbortSignal): Promise<unknown> {
  if (route === 'processes') return askForTable(queryFrom(parameters), signal);
  if (route === 'tree') return askForTree(signal);
  if (route !== 'process') throw new HttpError(404, 'There is no such page');
  return askForProcess(wholeNumber('id', parameters.get('id'), 0, Number.MAX_SAFE_INTEGER), signal);
}

/** Returns what follows the token. */
function admit({ headers, method, url = '' }: IncomingMessage, prefix: Buffer): string {
  if (!OWN_HOST.test(headers.host ?? '')) throw new HttpError(403, `The host must be ${LOOPBACK} or localhost`);
  const given = Buffer.from(url, 'latin1').subarray(0, prefix.length);
  if (given.length !== prefix.length || !timingSafeEqual(given, prefix))
    throw new HttpError(403, 'Open the whole address that the program printed, with its token and its last slash');
  if (method !== 'GET') throw new HttpError(405, 'The observer takes only GET');
  return url.slice(prefix.length);
}

const begin = (response: ServerResponse, status: number, type: string): ServerResponse =>
  response.writeHead(status, { ...HEADERS, 'content-type': `${type}; charset=utf-8` });

async function respond(target: string, response: ServerResponse, newsroom: Newsroom): Promise<unknown> {
  const [route] = target.split('?', 1);
  if (route === 'news') return newsroom.follow(begin(response, 200, 'text/event-stream'));
  const [file, type = 'application/json'] = FILES.get(route) ?? [];
  const interest = new AbortController();
  response.on('close', () => interest.abort());
  const body = file
    ? await readFile(new URL(`./observer/${file}`, import.meta.url))
    : JSON.stringify(await ask(route, new URLSearchParams(target.slice(route.length)), interest.signal));
  return begin(response, 200, type).end(body);
}

/** Returns the page's address. */
export async function servePage(port: number, newsroom: Newsroom): Promise<string> {
  const prefix = Buffer.from(`/${randomBytes(16).toString('hex')}/`);
  const server = createServer(async (request, response) => {
    try {
      await respond(admit(request, prefix), response, newsroom);
    } catch (error) {
      const status = error instanceof HttpError ? error.status : 500;
      begin(response, status, 'text/plain').end(`${(error as Error).message}\n`);
    }
  });
  await once(server.listen(port, LOOPBACK), 'listening');
  return `http://${LOOPBACK}:${(server.address() as AddressInfo).port}${prefix}`;
}

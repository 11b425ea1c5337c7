// Keeps the recent samples and crashes, and streams them to each open page.
import type { ServerResponse } from 'node:http';
import { SiteTallies } from '../../diagnostics/site-tallies.ts';
import { notify, store } from '../../platform/atomics.ts';
import { settings } from '../../platform/settings.ts';
import { IS_FOLLOWED, type Notice } from '../protocol.ts';
import {
  type Crash,
  KEPT_CRASHES,
  KEPT_SAMPLES,
  type News,
  type ProgramView,
  SAMPLE_INTERVAL,
  type Sample,
} from '../views.ts';
import { Sampler } from './sampler.ts';

const MOST_SITES = 100;

/** What a page has been sent. */
interface Place {
  time: number;
  crashes: number;
}

export class Newsroom {
  readonly #program: ProgramView;
  readonly #sampler = new Sampler();
  readonly #samples: Sample[] = [];
  readonly #crashes: Crash[] = [];
  readonly #sites = new SiteTallies();
  readonly #followers = new Map<ServerResponse, Place>();
  #crashCount = 0;

  constructor(program: ProgramView) {
    this.#program = program;
    setInterval(() => this.#tick(), SAMPLE_INTERVAL);
  }

  hear(notice: Notice): void {
    if ('site' in notice) this.#sites.add(notice.site);
    else if ('exitCode' in notice) this.#end(notice.exitCode);
    else if (this.#crashes.push({ ...notice.crash, serial: ++this.#crashCount }) > KEPT_CRASHES) this.#crashes.shift();
  }

  follow(response: ServerResponse): void {
    const place = { time: 0, crashes: 0 };
    this.#followers.set(response, place);
    store(settings.observer + IS_FOLLOWED, 1);
    response.on('close', () => {
      this.#followers.delete(response);
      if (this.#followers.size > 0) return;
      store(settings.observer + IS_FOLLOWED, 0);
      notify(settings.observer + IS_FOLLOWED);
    });
    response.write(this.#eventSince(place));
  }

  #tick(): void {
    if (this.#samples.push(this.#sampler.sample()) > KEPT_SAMPLES) this.#samples.shift();
    // A page that does not read gets nothing more until it does.
    for (const [response, place] of this.#followers)
      if (!response.writableNeedDrain && !response.writableEnded) response.write(this.#eventSince(place));
  }

  #end(exitCode: number): void {
    for (const [response, place] of this.#followers) response.end(this.#eventSince(place, exitCode));
  }

  /** It moves the place on. */
  #eventSince(place: Place, exitCode?: number): string {
    const verdicts = this.#sites.verdicts();
    const kept = verdicts.filter(({ reason }) => reason !== '').sort((a, b) => b.tasks - a.tasks);
    const news: News = {
      program: this.#program,
      samples: this.#samples.filter(({ time }) => time > place.time),
      crashes: this.#crashes.filter(({ serial }) => serial > place.crashes),
      sites: kept.slice(0, MOST_SITES).map(({ site, reason, tasks }) => ({ site, reason, tasks })),
      otherSites: Math.max(kept.length - MOST_SITES, 0),
      parallelTasks: verdicts.reduce((sum, { reason, tasks }) => sum + (reason === '' ? tasks : 0), 0),
      exitCode,
    };
    place.time = this.#samples.at(-1)?.time ?? 0;
    place.crashes = this.#crashCount;
    return `data: ${JSON.stringify(news)}\n\n`;
  }
}

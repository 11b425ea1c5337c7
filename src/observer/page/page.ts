// The page's entry point. It follows the server's stream of news, and knows whether the program still runs.
import { type Crash, KEPT_CRASHES, KEPT_SAMPLES, type News, type Sample } from '../views.ts';
import { byId, element, show } from './dom.ts';
import { clock, duration, within } from './format.ts';
import { hasEnded, type Status, setPolling } from './polling.ts';
import { freezeTable } from './processes.ts';
import { showCrashes, showSites } from './reports.ts';
import './supervision.ts';
import { showTimeline } from './timeline.ts';

const STATUS_TEXTS: Record<Status, string> = {
  connecting: 'Connecting',
  live: 'Live',
  paused: 'Paused',
  ended: 'Ended',
};

const pause = byId<HTMLButtonElement>('pause');
let isPaused = false;
let stream: EventSource | undefined;
let latest: News | undefined;
let samples: Sample[] = [];
let crashes: Crash[] = [];

function setStatus(status: Status): void {
  document.body.dataset.status = status;
  show(byId('status'), STATUS_TEXTS[status]);
  setPolling(status);
}

function showNews(): void {
  if (!latest) return;
  const { folder, pid, node, startTime } = latest.program;
  const script = within(folder, latest.program.script);
  const uptime = duration((samples.at(-1)?.time ?? Date.now()) - startTime);
  document.title = `${hasEnded() ? 'Ended: ' : ''}${script} · Heddle observer`;
  show(byId('script'), script);
  show(byId('program'), [`pid ${pid}`, `Node ${node}`, `up ${uptime}`].join(' · '));
  showTimeline(samples, crashes);
  showCrashes(crashes);
  showSites(latest);
}

function end(exitCode: number | undefined): void {
  stream?.close();
  setStatus('ended');
  showNews();
  freezeTable();
  pause.disabled = true;
  const how = exitCode === undefined ? ', or can no longer be reached.' : ` with exit code ${exitCode}.`;
  const when = clock(samples.at(-1)?.time ?? Date.now());
  byId('ending').hidden = false;
  show(
    byId('ending'),
    element('strong', {}, `The program has ended${how}`),
    ` This is how it was last seen, at ${when}.`,
  );
}

function hear(news: News, isFirst: boolean): void {
  latest = news;
  samples = [...(isFirst ? [] : samples), ...news.samples].slice(-KEPT_SAMPLES);
  crashes = [...(isFirst ? [] : crashes), ...news.crashes].slice(-KEPT_CRASHES);
  if (news.exitCode !== undefined) return end(news.exitCode);
  if (isPaused) return;
  if (isFirst) setStatus('live');
  showNews();
}

/** A page that nobody sees costs the program nothing, and takes none of the browser's few connections. */
function followWhileVisible(): void {
  if (hasEnded()) return;
  stream?.close();
  if (document.hidden) return setStatus('paused');
  let events = 0;
  stream = new EventSource('news');
  stream.onmessage = ({ data }) => hear(JSON.parse(data), events++ === 0);
  stream.onerror = () => end(undefined);
}

pause.addEventListener('click', () => {
  isPaused = !isPaused;
  show(pause, isPaused ? 'Resume' : 'Pause');
  setStatus(isPaused ? 'paused' : 'live');
  showNews();
});
document.addEventListener('visibilitychange', followWhileVisible);
followWhileVisible();

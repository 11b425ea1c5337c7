// An ordinary Express application, but for one line. Each thread that serves runs this module for itself.
import express from 'express';
import { isolate } from 'heddle';
import { marked } from 'marked';

export const app = express();

app.get('/health', (_request, response) => {
  response.json({ ok: true });
});

app.post('/render', express.text({ type: () => true, limit: '5mb' }), async (request, response) => {
  const text: string = request.body ?? '';
  // marked is a package, so it cannot be preempted. This keeps it off the threads that have sockets.
  const html = await isolate(() => marked(text));
  // Markdown may hold any HTML, so a browser must not take the answer for a page of this site.
  response.json({ html });
});

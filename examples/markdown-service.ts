// An Express service on all cores, with a heavy route: heddle run markdown-service.ts [PORT]
import { serve } from 'heddle/net';

const { port } = await serve(async () => (await import('./markdown/app.ts')).app, {
  port: Number(process.argv[2] ?? 3000),
  host: '127.0.0.1',
  timeout: 5000,
});
console.log(`Try: curl --data-binary @README.md http://127.0.0.1:${port}/render`);

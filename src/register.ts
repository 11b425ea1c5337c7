// The entry point of `node --import heddle/register app.ts`.
import { startLoader } from './loader/start.ts';

startLoader();

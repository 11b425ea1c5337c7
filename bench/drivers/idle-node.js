// What an idle process costs without Heddle. Argument: MS
import { reportIdleCpu } from './idle-cpu.js';

await reportIdleCpu();

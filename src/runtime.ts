// Loads the whole runtime. Every entry point imports this first.
import './platform/one-copy.ts';
import * as api from './api.ts';
import { list, listMethods } from './heap/builtins.ts';
import { importHooks } from './heap/foreign-slots.ts';
import { stampPlainFunctions } from './link/plain-functions.ts';
import { importFrom, installHooks } from './loader/install.ts';
import * as net from './net/api.ts';
import { Pid } from './process/pid.ts';
import { Self } from './process/self.ts';
import { Task } from './scheduler/task.ts';
import { Channel, Source } from './sync/channel.ts';
import { Key } from './sync/task-local.ts';
import './heap/cycles.ts';
import './link/modules.ts';
import './guard/index.ts';
import './nodes/fence.ts';
import './nodes/move/orders.ts';
import './nodes/subprocess/abort.ts';
import './nodes/start.ts';

// Every thread has these, so a task that uses them may run on any.
list('heddle', api);
list('heddle/net', net);
const UNEXPORTED = [Source, Channel, Pid, Self, Task, Key];
for (const type of UNEXPORTED) listMethods(type);
stampPlainFunctions([...Object.values(api), ...UNEXPORTED]);
Object.assign(importHooks, { importFrom, installHooks });

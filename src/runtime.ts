// Loads the whole runtime. Every entry point imports this first.
import './platform/one-copy.ts';
import * as api from './api.ts';
import { list } from './heap/builtins.ts';
import { importHooks } from './heap/foreign-slots.ts';
import { importFrom, installHooks } from './loader/install.ts';
import * as net from './net/api.ts';
import './link/modules.ts';
import './guard/index.ts';
import './nodes/subprocess/abort.ts';
import './nodes/subprocess/start.ts';

// Every thread has these, so a task that uses them may run on any.
list('heddle', api);
list('heddle/net', net);
Object.assign(importHooks, { importFrom, installHooks });

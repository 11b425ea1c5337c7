import './runtime.ts';

export * from './api.ts';

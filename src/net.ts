// The entry point of `heddle/net`.
import './runtime.ts';

export * from './net/api.ts';

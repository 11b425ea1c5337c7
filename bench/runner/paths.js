import { join } from 'node:path';

export const projectPath = (...parts) => join(import.meta.dirname, '../..', ...parts);
export const benchPath = (...parts) => projectPath('bench', ...parts);
export const buildPath = (...parts) => benchPath('build', ...parts);

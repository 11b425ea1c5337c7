// A test runner's mocks, where processes never leave its thread. Any code may use one, as if it kept no state.

export const mocks = { has: undefined as ((value: unknown) => boolean) | undefined, mayBeModules: false };

/** One of its methods is a spy, which could not be restored once the object was frozen. */
export const holdsMock = (value: unknown): boolean =>
  typeof value === 'object' &&
  value !== null &&
  !ArrayBuffer.isView(value) &&
  Object.values(Object.getOwnPropertyDescriptors(value)).some((each) => mocks.has?.(each.value));

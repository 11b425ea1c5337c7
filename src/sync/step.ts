/** A method by which a twin's `for await` takes the next value with no iterator. It gives that, DONE or SUSPEND. */
export const STEP: unique symbol = Symbol('step');

export interface Stepped {
  [STEP](): unknown;
}

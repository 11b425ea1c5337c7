const SEARCHED_OBJECTS = 16;

/** The objects that a walk has met. A few are quicker to search than to hash. */
export class Meetings {
  private readonly few: unknown[] = [];
  private many: Set<unknown> | null = null;

  isFirst(value: unknown): boolean {
    const { few } = this;
    if (few.length < SEARCHED_OBJECTS) return !few.includes(value) && few.push(value) > 0;
    this.many ??= new Set(few);
    return this.many.size < this.many.add(value).size;
  }

  clear(): void {
    this.many = null;
    // Setting the length is a call into V8.
    while (this.few.length > 0) this.few.pop();
  }
}

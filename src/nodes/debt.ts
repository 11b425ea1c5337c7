// The answer that a process here owes to a question from another node.
import type { Pid } from '../process/pid.ts';
import { type Asker, abroad, expectAnswer } from '../process/questions.ts';
import { addErrand } from './errands.ts';

export interface Creditor {
  /** With no input, the process has moved, and its next node will answer. */
  settle(debt: Debt, ...input: [] | [unknown]): void;
}

export class Debt implements Asker {
  readonly creditor: Creditor;
  readonly target: Pid;
  readonly theirId: number;
  readonly id = expectAnswer(this);

  constructor(creditor: Creditor, target: Pid, theirId: number) {
    this.creditor = creditor;
    this.target = target;
    this.theirId = theirId;
  }

  end(input: unknown): void {
    // What the process sent before its answer is among the errands by now.
    if (abroad.delete(this.id)) addErrand(() => this.creditor.settle(this, input));
  }

  passOn(): void {
    if (abroad.delete(this.id)) this.creditor.settle(this);
  }
}

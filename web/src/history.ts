// Undo and redo. A tab undoes only what was done in it, so two tabs never undo each other's work.

import type { Change, Place, Region } from "./api";
import { submit } from "./outbox";
import { page, region, remembered, say } from "./sitting";

interface Step {
  what: string;
  /** The edit to withdraw next: the step's own, or the undo or redo that last followed it. */
  id?: string;
  /** The number of a region that the step skipped. */
  skipped?: number;
  place?: Place;
  /** The one that the reader was on. */
  region: Region | null;
  /** The Agreement page undoes only rulings, and the others all but those. */
  ruling: boolean;
}

const MOST_STEPS = 2000;

export const done = remembered<Step[]>("done", []);
export const undone = remembered<Step[]>("undone", []);

export function record(change: Change, what: string, place?: Place) {
  note({ id: submit(change), what, place });
}

export function note(step: Omit<Step, "region" | "ruling">) {
  const where = { region: region.value, ruling: page.value === "agreement" };
  done.value = [...done.value.slice(-MOST_STEPS), { ...step, ...where }];
  undone.value = [];
}

/** Returns the step, so that the reader can be shown where it was. */
export function step(back: boolean): Step | undefined {
  const [from, to] = back ? [done, undone] : [undone, done];
  const last = from.value.findLast(({ ruling }) => ruling === (page.value === "agreement"));
  if (!last) return void say(`There is nothing to ${back ? "undo" : "redo"} in this tab.`);
  const id = last.id && submit({ kind: "undo", target: last.id });
  if (last.skipped) submit({ kind: back ? "reopen" : "skip", region: last.skipped });
  from.value = from.value.filter((each) => each !== last);
  to.value = [...to.value, { ...last, id }];
  say(`${back ? "Undid" : "Redid"} ${last.what}.`);
  return last;
}

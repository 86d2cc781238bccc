// Undo and redo. A tab undoes only what was done in it, so two tabs never undo each other's work.

import type { Change, Place } from "./api";
import { submit } from "./outbox";
import { remembered, say } from "./sitting";

/** `id` is the edit to withdraw next: the step's own, or the undo or redo that last followed it. */
type Step = { id: string; what: string; place?: Place };

const MOST_STEPS = 2000;

export const done = remembered<Step[]>("done", []);
export const undone = remembered<Step[]>("undone", []);

export function record(change: Change, what: string, place?: Place) {
  note(submit(change), what, place);
}

export function note(id: string, what: string, place?: Place) {
  done.value = [...done.value.slice(-MOST_STEPS), { id, what, place }];
  undone.value = [];
}

/** Returns where the step was, so that the reader can be shown it. */
export function step(back: boolean): Place | undefined {
  const [from, to] = back ? [done, undone] : [undone, done];
  const last = from.value.at(-1);
  if (!last) return void say(`There is nothing to ${back ? "undo" : "redo"} in this tab.`);
  from.value = from.value.slice(0, -1);
  to.value = [...to.value, { ...last, id: submit({ kind: "undo", target: last.id }) }];
  say(`${back ? "Undid" : "Redid"} ${last.what}.`);
  return last.place;
}

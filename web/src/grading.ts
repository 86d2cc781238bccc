// Grading the model's maps of candidate regions, class by class, from the keyboard.

import { computed, effect, signal, untracked } from "@preact/signals";
import { goTo } from "./actions";
import { ask, pause, type Place, type Study } from "./api";
import { outbox, submit } from "./outbox";
import { attempt, graded, page, region, say } from "./sitting";
import { study } from "./study";
import { viewer } from "./viewer/viewer";

type Grades = Record<number, number>;
type Candidate = Place & { number: number; grades: Grades | null };
type Sheet = { round: number; model: string; top: number; candidates: Candidate[] };

/** A text says why there is none. */
export const sheet = signal<Sheet | string>("");
export const index = signal(0);
/** Which class the next key grades. */
export const row = signal(0);
export const candidate = computed(() =>
  typeof sheet.value === "string" ? undefined : sheet.value.candidates[index.value],
);

export function followGrading() {
  effect(() => {
    if (page.value !== "grade") return;
    untracked(() => void begin());
    return () => {
      graded.value = null;
      if (region.peek()) untracked(() => viewer.show(region.value!));
    };
  });
}

async function begin() {
  sheet.value = "Choosing regions to grade…";
  try {
    await allSent();
    const found = await ask<Sheet>("grading", {});
    sheet.value = found.candidates.length ? found : "No region is left to grade.";
    turnTo(
      Math.max(
        0,
        found.candidates.findIndex((each) => !each.grades),
      ),
    );
  } catch (error) {
    sheet.value = (error as Error).message;
  }
}

export function turnTo(wanted: number) {
  if (typeof sheet.value === "string" || page.value !== "grade") return;
  index.value = Math.max(0, Math.min(wanted, sheet.value.candidates.length - 1));
  row.value = 0;
  graded.value = { ...candidate.value!, model: sheet.value.model };
  viewer.show(candidate.value!);
}

/** A grade of null says that the class is not present. Each key is saved as it is pressed. */
export function grade(value: number | null, at = row.value) {
  const [now, here, { classes }] = [sheet.value, candidate.value, study.value];
  if (typeof now === "string" || !here) return;
  const grades = { ...here.grades };
  if (value === null) delete grades[classes[at]!.id];
  else grades[classes[at]!.id] = value;
  const any = Object.keys(grades).length > 0;
  if (!any && here.grades) return say("Grade another class first: a region keeps at least one.");
  if (any) {
    submit({ kind: "grade", candidate: here.number, round: now.round, grades });
    sheet.value = { ...now, candidates: now.candidates.with(index.value, { ...here, grades }) };
  }
  if (at + 1 < classes.length) row.value = at + 1;
  else if (index.value + 1 < now.candidates.length) turnTo(index.value + 1);
  else say("That was the last one. Press Q to label the worst.");
}

export function queueWorst() {
  attempt(async () => {
    await allSent();
    const before = Math.max(0, ...study.value.queue.map(({ number }) => number));
    await ask("grading/worst", {});
    study.value = await ask<Study>("state");
    const first = study.value.queue.find(({ number }) => number > before);
    if (first) goTo(first);
  });
}

export function gradeKey(key: string): boolean {
  if (typeof sheet.value === "string") return false;
  const moveRow = (by: number) =>
    (row.value = Math.max(0, Math.min(row.value + by, study.value.classes.length - 1)));
  const others: Record<string, () => unknown> = {
    " ": () => grade(null),
    ".": () => grade(null),
    ARROWUP: () => moveRow(-1),
    BACKSPACE: () => (row.value ? moveRow(-1) : turnTo(index.value - 1)),
    ARROWDOWN: () => moveRow(1),
    ARROWLEFT: () => turnTo(index.value - 1),
    ARROWRIGHT: () => turnTo(index.value + 1),
    N: () => turnTo(index.value + 1),
    Q: queueWorst,
  };
  const isGrade = /^\d$/.test(key) && Number(key) <= sheet.value.top;
  const run = isGrade ? () => grade(Number(key)) : others[key];
  run?.();
  return Boolean(run);
}

async function allSent() {
  while (outbox.peek().some((entry) => !entry.refusal)) await pause(30);
}

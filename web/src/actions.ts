// What a reader can do in the label view, by key or by button.

import { computed, effect, signal, untracked } from "@preact/signals";
import {
  ask,
  overlap,
  EXCLUDED,
  type Place,
  type Point,
  type Region,
  type Slide,
  type Stroke,
} from "./api";
import { note, record, step } from "./history";
import { landing, outbox, submit } from "./outbox";
import {
  attempt,
  compared,
  meaning,
  page,
  painting,
  region,
  remembered,
  say,
  shown,
  slide,
  slideId,
  tool,
} from "./sitting";
import { isBlind, slideOf, study } from "./study";
import { boundsOf } from "./viewer/geometry";
import { viewer } from "./viewer/viewer";

export type Lookalike = Place & { x: number; y: number; likeness: number };

export const lookalikes = signal<Lookalike[] | "searching" | null>(null);
/** The reader wants the next region, and there is none yet. */
export const waiting = signal(!region.value && slideId.value === null);

const visited = remembered<Region[]>("visited", []);

/** The open regions, less those dealt with in edits that the server has not reported back. */
export const queue = computed(() => {
  const edits = [...outbox.value, ...landing.value].map(({ edit }) => edit);
  const isDealtWith = (each: Region) =>
    edits.some((edit) =>
      edit.kind === "skip"
        ? edit.region === each.number
        : "slide" in edit &&
          edit.slide === each.slide &&
          overlap(each.box, "box" in edit ? edit.box : boundsOf(edit)),
    );
  return study.value.queue.filter((each) => !isDealtWith(each));
});

export const upcoming = computed(() => {
  const number = region.value?.number ?? 0;
  const others = queue.value.filter((each) => each.number !== number);
  return others.find((each) => each.number > number) ?? others[0];
});

export function followQueue() {
  effect(() => {
    if (waiting.value && upcoming.value && page.value === "label") untracked(next);
  });
  effect(() => {
    if (upcoming.value) viewer.prefetch(upcoming.value);
  });
  effect(() => {
    const id = slideId.value;
    if (id !== null) ask("viewed", { slide: id }).catch(() => undefined);
  });
}

export function goTo(target: Region) {
  waiting.value = false;
  page.value = "label";
  if (region.value) visited.value = [...visited.value.slice(-100), region.value];
  region.value = target;
  viewer.show(target);
}

export function openSlide(id: number) {
  waiting.value = false;
  page.value = "label";
  viewer.showSlide(id);
}

export function next() {
  if (upcoming.value) return goTo(upcoming.value);
  waiting.value = true;
}

export function previous() {
  const last = visited.value.at(-1);
  if (!last) return say("There is no earlier region.");
  const earlier = visited.value.slice(0, -1);
  goTo(last);
  visited.value = earlier;
}

/** An artefact is also excluded from every measurement. */
export function skip(artefact = false) {
  const here = regionInView();
  if (!here) return;
  const { x, y, width, height } = here.box;
  const points: Point[] = [
    [x, y],
    [x + width, y],
    [x + width, y + height],
    [x, y + height],
  ];
  const id = artefact
    ? submit({ kind: "stroke", ...here.on, meaning: EXCLUDED, points, radius: 0 })
    : undefined;
  const skipped = region.value?.number;
  if (skipped) submit({ kind: "skip", region: skipped });
  note({ id, skipped, what: artefact ? "the artefact" : "the skip", place: here.place });
  next();
}

export function paint({ id, scan }: Slide, stroke: Stroke) {
  waiting.value = false; // The view must not jump away from under the reader's pen.
  shown.value = { ...shown.value, labels: true };
  const place = { slide: id, box: boundsOf(stroke) };
  const kind = page.value === "agreement" ? "ruling" : "stroke";
  if (kind === "ruling") compared.value = { layer: "fused", reader: "" };
  record({ kind, slide: id, scan, ...stroke }, `a ${kind}`, place);
}

export function fillRest() {
  const here = regionInView();
  const { id, name } = meaning.value;
  if (!here) return;
  record(
    { kind: "fill", ...here.on, meaning: id, box: here.box },
    `filling with ${name}`,
    here.place,
  );
}

export function accept() {
  const here = regionInView();
  if (!here) return;
  const model = viewer.modelOnScreen;
  if (study.value.audit.some((each) => each.slide === here.on.slide && overlap(each.box, here.box)))
    return say("This is in an audit region, so label it by hand.");
  if (isBlind(here.place)) return say("This region is labelled blind, so it has no map.");
  if (!model) return say("There is no map on screen to accept.");
  record({ kind: "accept", ...here.on, model, box: here.box }, "accepting the map", here.place);
  say("Accepted. Paint over whatever is wrong.");
}

export function makeRegion() {
  if (!slide.value) return;
  const { id, width, height, um_per_px } = slide.value;
  const side = Math.min(Math.round(study.value.region_um / um_per_px), width, height);
  const start = (centre: number, size: number) =>
    Math.max(0, Math.min(Math.round(centre - side / 2), size - side));
  const [x, y] = viewer.centre;
  const box = { x: start(x, width), y: start(y, height), width: side, height: side };
  goTo({ slide: id, box, reason: "your own choice" });
}

export function undo(back = true) {
  if (page.value === "grade") return say("To change a grade, go back with Backspace or ←.");
  const { place, region: then } = step(back) ?? {};
  if (!place || !painting.value) return;
  waiting.value = false;
  if (then?.slide === place.slide) region.value = then;
  if (!viewer.sees(place)) viewer.show(place);
}

export function find([x, y]: Point) {
  if (page.value !== "label") return say("Look-alikes are on the Label page.");
  lookalikes.value = "searching";
  attempt(async () => {
    try {
      lookalikes.value = await ask(`lookalikes?slide=${slide.value?.id}&x=${x}&y=${y}`);
      tool.value = "brush";
    } finally {
      if (lookalikes.value === "searching") lookalikes.value = null;
    }
  });
}

/** A key must not label something that the reader cannot see. */
export function regionInView() {
  const here = region.value;
  const on = slideOf(here?.slide);
  if (here && on && viewer.sees(here)) {
    const place = { slide: on.id, box: here.box };
    return { place, box: here.box, on: { slide: on.id, scan: on.scan } };
  }
  say("No region is in view. Press N for the next one, or G to make one here.");
}

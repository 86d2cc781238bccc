// Comparing readers, and the owner's rulings where they differ.

import { effect, signal, untracked } from "@preact/signals";
import { regionInView } from "./actions";
import type { Place } from "./api";
import { record } from "./history";
import { compared, meaning, page, painting, region, say } from "./sitting";
import { viewer } from "./viewer/viewer";

export type Dispute = Place & { mm2: number; readers: string[] };
export interface Agreement {
  fusion: "vote" | "staple";
  pairs: {
    readers: string[];
    mm2: number;
    kappa: number | null;
    dice: Record<string, number | null>;
  }[];
  mm2: number;
  kappa: number | null;
  disputes: Dispute[];
  /** How many readers have labelled each blind region. */
  blind: number[];
}

export const disputes = signal<Dispute[]>([]);
export const current = signal<Dispute | null>(null);

const visited = new Set<string>();

export function followAgreement() {
  effect(() => {
    if (page.value !== "agreement") return;
    const before = region.peek();
    region.value = null;
    // A disagreement must not stay on as the region to accept or skip.
    return () =>
      untracked(() => {
        visited.clear();
        [current.value, region.value] = [null, before];
        if (before) viewer.show(before);
      });
  });
}

export function placeKey({ slide, box }: Place): string {
  return `${slide}/${box.x}/${box.y}`;
}

/** The largest that has not been looked at. */
export function next() {
  if (disputes.value.every((each) => visited.has(placeKey(each)))) visited.clear();
  const target = disputes.value.find((each) => !visited.has(placeKey(each)));
  if (!target) return say("No disagreement is left.");
  visited.add(placeKey(target));
  current.value = target;
  region.value = { slide: target.slide, box: target.box, reason: "" };
  viewer.show(target);
}

/** For a reader, or for a meaning. */
export function settle(side: string | number) {
  const here = painting.value && regionInView();
  if (!here) return;
  record({ kind: "settle", ...here.on, side, box: here.box }, "a ruling", here.place);
  compared.value = { layer: "fused", reader: "" };
}

/** The keys that mean something else here than on the Label page. */
export function agreementKey(key: string, { repeat }: KeyboardEvent): boolean {
  const elsewhere = () => say("That is on the Label page.");
  const keys: Record<string, () => void> = {
    ...{ N: next, R: () => settle(meaning.value.id) },
    ...{ A: elsewhere, M: elsewhere, D: elsewhere, S: elsewhere, T: elsewhere, F: elsewhere },
  };
  if (!repeat) keys[key]?.();
  return key in keys;
}

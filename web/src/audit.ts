// The blind audit: random regions on the test slides, labelled whole and with no map.

import { computed, effect, signal, untracked } from "@preact/signals";
import { ask, type AuditRegion, type Study } from "./api";
import { page, region, say } from "./sitting";
import { study } from "./study";
import { viewer } from "./viewer/viewer";

export const MORE_REGIONS = 10;

export const drawing = signal(false);
/** Why no regions could be drawn. */
export const refusal = signal<string | null>(null);
export const current = computed(() =>
  study.value.audit.find(({ number }) => number === region.value?.number),
);

export function followAudit() {
  effect(() => {
    if (page.value !== "audit") return;
    const before = region.peek();
    untracked(() => show(current.value ?? firstOpen() ?? study.value.audit[0]));
    // An audit region must not stay on as the one to accept or skip.
    return () =>
      untracked(() => {
        region.value = study.value.audit.some(({ number }) => number === before?.number)
          ? null
          : before;
        if (region.value) viewer.show(region.value);
      });
  });
}

export async function draw() {
  const { length } = study.value.audit;
  drawing.value = true;
  refusal.value = null;
  try {
    await ask("audit", { n: length ? length + MORE_REGIONS : null });
    study.value = await ask<Study>("state");
    if (study.value.audit.length === length) say("The test slides have room for no more.");
    if (page.value === "audit") show(firstOpen());
  } catch (error) {
    refusal.value = (error as Error).message;
  }
  drawing.value = false;
}

/** In the order of the draw, so that wherever the reader stops, the sample is a random one. */
export function next() {
  const others = study.value.audit.filter((each) => !each.finished && each !== current.value);
  const target = others.find(({ number }) => number > (current.value?.number ?? 0)) ?? others[0];
  if (target) show(target);
  else say("No other audit region is open.");
}

export function previous() {
  const { audit } = study.value;
  show(current.value && audit[audit.indexOf(current.value) - 1]);
}

/** The keys that mean something else here than on the Label page. */
export function auditKey(key: string, { shiftKey, repeat }: KeyboardEvent): boolean {
  const blind = () => say("The audit is blind: it has no map to show or accept.");
  const whole = () => say("Label every audit region. Paint Unsure or Exclude where you cannot.");
  const keys: Record<string, () => void> = {
    N: shiftKey ? previous : next,
    ...{ A: blind, M: blind, D: blind },
    ...{ S: whole, T: whole, G: whole },
  };
  if (!repeat) keys[key]?.();
  return key in keys;
}

function firstOpen() {
  return study.value.audit.find(({ finished }) => !finished);
}

function show(target: AuditRegion | undefined) {
  if (!target) return;
  region.value = target;
  viewer.show(target);
}

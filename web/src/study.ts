// The project as the server last described it.

import { computed, signal } from "@preact/signals";
import {
  ask,
  belongTo,
  overlap,
  pause,
  type Place,
  SignedOut,
  type Slide,
  type Study,
} from "./api";
import { enter, invitation } from "./views/Door";

// A link that differs only after its # does not load the page again.
addEventListener("hashchange", () => location.reload());

export const study = signal(await first());
/** Why the server is not answering, while it is not. */
export const trouble = signal<string | null>(null);
export const signedOut = signal(false);

const slidesById = computed(() => new Map(study.value.slides.map((slide) => [slide.id, slide])));

export function slideOf(id: number | undefined): Slide | undefined {
  return id === undefined ? undefined : slidesById.value.get(id);
}

export function isBlind({ slide, box }: Place): boolean {
  return slideOf(slide)?.hidden.some((hidden) => overlap(hidden, box)) ?? false;
}

async function first(): Promise<Study> {
  if (invitation()) await enter();
  for (;;) {
    try {
      const found = await ask<Study>("state");
      belongTo(found.project);
      document.body.replaceChildren();
      return found;
    } catch (error) {
      document.body.textContent = (error as Error).message;
      await (error instanceof SignedOut ? enter() : pause(2000));
    }
  }
}

export async function follow() {
  for (;;) {
    // A browser allows a site six connections, so a hidden tab must not hold one.
    if (document.hidden) {
      await new Promise((shown) => addEventListener("visibilitychange", shown, { once: true }));
    }
    try {
      const since = trouble.value ? "" : study.value.version;
      const next = await ask<Study>(`state?since=${since}`, undefined, AbortSignal.timeout(60_000));
      if (next.version !== study.value.version) study.value = next;
      [trouble.value, signedOut.value] = [null, false];
    } catch (error) {
      [trouble.value, signedOut.value] = [(error as Error).message, error instanceof SignedOut];
      await pause(1000);
    }
  }
}

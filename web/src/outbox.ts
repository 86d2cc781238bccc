// Edits on their way to the server. Each is in the browser's storage until the server has it.
// Any tab may send any of them, since the server saves an id once.

import { batch, signal } from "@preact/signals";
import { ask, type Change, type Edit, newId, pause, Refusal } from "./api";
import { study, trouble } from "./study";

export type Entry = { edit: Edit; order: number; refusal?: string };

const PREFIX = `histoloop/${study.value.project}/outbox/`;
// A longer gap between two edits was a break, and not work.
const LONGEST_GAP_SECONDS = 120;

/** Oldest first. */
export const outbox = signal<Entry[]>([]);
/** Saved, but perhaps not in the label tiles yet. */
export const landing = signal<{ edit: Edit; position: number }[]>([]);

// Those that the browser's storage had no room for.
const unstored = new Map<string, Entry>();
let lastEdit = Date.now();
let sending = false;

export function submit(change: Change): string {
  const seconds = Math.max(0, Math.min((Date.now() - lastEdit) / 1000, LONGEST_GAP_SECONDS));
  lastEdit = Date.now();
  const edit = { ...change, id: newId(), seconds };
  keep({ edit, order: Math.max(lastEdit, (outbox.value.at(-1)?.order ?? 0) + 1) });
  void send();
  return edit.id;
}

export function retryRefused() {
  for (const { edit, order } of outbox.value) keep({ edit, order });
  void send();
}

export function discardRefused() {
  for (const entry of outbox.value) if (entry.refusal) drop(entry);
}

export function watchOutbox() {
  const resume = () => {
    load();
    void send();
  };
  addEventListener("storage", resume);
  addEventListener("beforeunload", (event) => {
    if (unstored.size || (outbox.value.length && trouble.value)) event.preventDefault();
  });
  resume();
}

async function send() {
  if (sending) return;
  sending = true;
  for (let entry; (entry = outbox.value.find((each) => !each.refusal));) {
    const sent = entry;
    try {
      const { position } = await ask<{ position: number }>("edits", sent.edit);
      batch(() => {
        landing.value = [...landing.value, { edit: sent.edit, position }];
        drop(sent);
      });
    } catch (error) {
      if (error instanceof Refusal) keep({ ...sent, refusal: error.message });
      else {
        trouble.value = (error as Error).message;
        await pause(1000);
      }
    }
  }
  sending = false;
}

function keep(entry: Entry) {
  try {
    localStorage.setItem(PREFIX + entry.edit.id, JSON.stringify(entry));
    unstored.delete(entry.edit.id);
  } catch {
    localStorage.removeItem(PREFIX + entry.edit.id);
    unstored.set(entry.edit.id, entry);
  }
  load();
}

function drop({ edit }: Entry) {
  localStorage.removeItem(PREFIX + edit.id);
  unstored.delete(edit.id);
  load();
}

function load() {
  const stored = Object.entries(localStorage)
    .filter(([key]) => key.startsWith(PREFIX))
    .map(([, text]) => JSON.parse(text as string) as Entry);
  outbox.value = [...stored, ...unstored.values()].sort((a, b) => a.order - b.order);
}

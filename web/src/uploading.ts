// Sending slides in parts. It goes on from wherever the server says that each file has got to.

import { signal } from "@preact/signals";
import { ask, pause, Refusal, request } from "./api";

export type Chosen = { path: string; file: File };
export type Details = { um_per_px: number | null; patient: string; site: string };

const PART_BYTES = 4_000_000;

/** The upload that this tab is sending. */
export const sending = signal<{ id?: string; share: number; stalled?: string } | null>(null);

addEventListener("beforeunload", (event) => sending.value && event.preventDefault());

export async function upload(chosen: Chosen[], details: Details) {
  const files = chosen.map(({ path, file }) => ({
    path,
    size: file.size,
    modified: file.lastModified,
  }));
  const total = files.reduce((sum, { size }) => sum + size, 0);
  sending.value = { share: 0 };
  try {
    const { id, received } = await persist(() =>
      ask<{ id: string; received: number[] }>("uploads", { files, ...details }),
    );
    for (const [index, { file }] of chosen.entries()) {
      for (let offset; (offset = received[index]!) < file.size;) {
        sending.value = { id, share: received.reduce((a, b) => a + b) / total };
        const part = await file.slice(offset, offset + PART_BYTES).arrayBuffer();
        const path = `uploads/${id}/${index}?offset=${offset}`;
        received[index] = await persist(() => request<number>(path, "PUT", part));
      }
    }
  } finally {
    sending.value = null;
  }
}

/** In one order however they were chosen, and less the system's hidden files. */
export function tidied(chosen: Chosen[]): Chosen[] {
  return chosen
    .filter(({ path }) => !/(^|\/)\./.test(path))
    .toSorted((a, b) => (a.path < b.path ? -1 : 1));
}

export async function dropped(entries: FileSystemEntry[]): Promise<Chosen[]> {
  const found: Chosen[] = [];
  for (const entry of entries) {
    if (entry.isFile) {
      const file = await new Promise<File>((...ends) =>
        (entry as FileSystemFileEntry).file(...ends),
      );
      found.push({ path: entry.fullPath.slice(1), file });
      continue;
    }
    // A folder gives up to 100 entries at a time.
    const folder = (entry as FileSystemDirectoryEntry).createReader();
    const more = () => new Promise<FileSystemEntry[]>((...ends) => folder.readEntries(...ends));
    for (let some; (some = await more()).length;) found.push(...(await dropped(some)));
  }
  return found;
}

async function persist<T>(work: () => Promise<T>): Promise<T> {
  for (;;) {
    try {
      return await work();
    } catch (error) {
      if (error instanceof Refusal) throw error;
      sending.value = { ...sending.value!, stalled: (error as Error).message };
      await pause(2000);
    }
  }
}

// Tiles' pictures. Those of the next region are fetched and decoded before they are asked for.

const ahead = new Map<string, Promise<ImageBitmap>>();
let waiting: string[] = [];
let running = false;

export function picture(url: string, signal?: AbortSignal): Promise<ImageBitmap> {
  return ahead.get(url)?.catch(() => load(url, signal)) ?? load(url, signal);
}

/** In place of whatever was wanted before. */
export function fetchAhead(urls: string[]) {
  for (const url of ahead.keys()) if (!urls.includes(url)) ahead.delete(url);
  waiting = urls.filter((url) => !ahead.has(url));
  if (!running) void run();
}

/** One at a time, to leave room for what the reader is waiting for. */
async function run() {
  running = true;
  for (let url; (url = waiting.shift());) {
    ahead.set(url, load(url));
    await ahead.get(url)!.catch(() => null);
  }
  running = false;
}

async function load(url: string, signal?: AbortSignal): Promise<ImageBitmap> {
  // Low, so that an edit overtakes tiles that are waiting for a connection.
  const answer = await fetch(url, { signal, priority: "low" });
  if (!answer.ok) throw new Error(await answer.text());
  return createImageBitmap(await answer.blob());
}

// The server's shapes, and how to ask it. Coordinates are level-0 pixels.

export type Point = [x: number, y: number];
export type Box = { x: number; y: number; width: number; height: number };
export type Place = { slide: number; box: Box };
export type Region = Place & { number?: number; reason: string };
export type AuditRegion = Required<Region> & { share: number; finished: boolean };
export type TissueClass = { id: number; name: string; color: string; mm2: number };
export type Progress = [text: string, share: number, secondsLeft: number | null];

export interface Slide {
  id: number;
  name: string;
  scan: string;
  width: number;
  height: number;
  um_per_px: number;
  split: "train" | "test";
  ready: boolean;
  problem: string | null;
  revision: string;
  /** Blind regions, in which there is no map. */
  hidden: Box[];
}

export type Role = "owner" | "reader" | "viewer";
export type Me = { name: string; role: Role; neutral: boolean };

export interface Upload {
  id: string;
  name: string;
  size: number;
  reader: string;
  state: "receiving" | "checking" | "added" | "refused";
  problem: string | null;
  slides: number[];
}

export interface Download {
  progress?: Progress | null;
  finished?: boolean;
  available?: boolean;
  problem?: string | null;
}

export interface Study {
  version: string;
  project: string;
  me: Me;
  shared: boolean;
  /** Those who have labelled, and the log's end, unless only one's own work may be known. */
  readers: string[];
  everyones_position: number;
  name: string;
  region_um: number;
  position: number;
  classes: TissueClass[];
  slides: Slide[];
  queue: Required<Region>[];
  audit: AuditRegion[];
  queue_settled: boolean;
  round: number;
  batch: number;
  finished: number;
  accepted: number;
  model: string | null;
  model_position: number;
  embedding: number | null;
  embedding_progress: Progress | null;
  problems: string[];
  downloads: Record<string, Download>;
  uploads: Upload[];
}

export const ERASED = -1;
export const UNSURE = -2;
export const EXCLUDED = -3;

export type Stroke = { meaning: number; points: Point[]; radius: number };
type OnSlide = { slide: number; scan: string };
export type Change =
  | ({ kind: "stroke" | "ruling" } & OnSlide & Stroke)
  | ({ kind: "settle"; side: string | number; box: Box } & OnSlide)
  | ({ kind: "fill"; meaning: number; box: Box } & OnSlide)
  | ({ kind: "accept"; model: string; box: Box } & OnSlide)
  | { kind: "undo"; target: string }
  | { kind: "withdraw" }
  | { kind: "skip" | "reopen"; region: number }
  | { kind: "grade"; candidate: number; round: number; grades: Record<number, number> };
export type Edit = Change & { id: string; seconds: number };

/** The server understood, and said no. Any other failure may pass by itself. */
export class Refusal extends Error {}
export class SignedOut extends Error {}

let project: string | undefined;

/** From here on, a server of any other project, or another account's session, turns this page away. */
export function belongTo(key: string) {
  project = key;
}

export function ask<T>(path: string, body?: unknown, signal?: AbortSignal): Promise<T> {
  return request(path, body === undefined ? "GET" : "POST", JSON.stringify(body), signal);
}

export async function request<T>(
  path: string,
  method: string,
  body?: string | ArrayBuffer,
  signal?: AbortSignal,
): Promise<T> {
  const response = await fetch(`api/${path}`, {
    method,
    headers: {
      "Content-Type": typeof body === "object" ? "application/octet-stream" : "application/json",
      ...(project && { "Histoloop-Project": project }),
    },
    body,
    signal,
  }).catch(() => {
    throw new Error("The server cannot be reached.");
  });
  if (response.ok) return (await response.json()) as T;
  if (response.headers.get("WWW-Authenticate") === "Session")
    throw new SignedOut(await response.text());
  // A proxy answers for a server that is down, with a page of its own.
  if ([502, 504].includes(response.status)) throw new Error("The server cannot be reached.");
  const refused = [400, 403, 404, 413, 422, 500].includes(response.status);
  throw new (refused ? Refusal : Error)(await response.text());
}

export type Layer = "image" | "labels" | "map" | "doubt" | "fused" | "differences";

export function layerUrl(slide: Slide, layer: Layer): string {
  return `api/slides/${slide.id}/${slide.scan}/${layer}`;
}

export function wholeOf(slide: Slide): Box {
  return { x: 0, y: 0, width: slide.width, height: slide.height };
}

export function overlap(a: Box, b: Box): boolean {
  return a.x < b.x + b.width && b.x < a.x + a.width && a.y < b.y + b.height && b.y < a.y + a.height;
}

export function pictureUrl(slide: Slide, layer: Layer, box: Box, size: number, model?: string) {
  const query = `x=${box.x}&y=${box.y}&width=${box.width}&height=${box.height}&size=${size}`;
  return (
    `${layerUrl(slide, layer)}?${query}` + (model ? `&model=${model}&v=${slide.revision}` : "")
  );
}

export function newId(): string {
  const bytes = crypto.getRandomValues(new Uint8Array(16));
  return Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");
}

export function pause(milliseconds: number): Promise<void> {
  return new Promise((resolve) => setTimeout(resolve, milliseconds));
}

// What this tab is doing. It survives a reload, and other tabs have their own.

import { computed, effect, type Signal, signal } from "@preact/signals";
import { EXCLUDED, type Place, type Region, UNSURE } from "./api";
import { slideOf, study } from "./study";

export type Page =
  "label" | "audit" | "grade" | "agreement" | "overview" | "uploads" | "classes" | "people";
export type Tool = "brush" | "eraser" | "lasso" | "polygon" | "pan" | "find";
export type Overlay = "map" | "doubt" | "labels";

export const pages = computed(() => {
  const { me, shared, readers } = study.value;
  const [labels, owns] = [me.role !== "viewer", me.role === "owner"];
  const open: [Page, string, boolean][] = [
    ["label", labels ? "Label" : "Slides", true],
    ["grade", "Grade", labels],
    ["audit", "Audit", owns || (labels && study.value.audit.length > 0)],
    ["agreement", "Agreement", me.role !== "reader" && (shared || readers.length > 1)],
    ["overview", "Overview", true],
    ["uploads", "Upload", labels],
    ["classes", "Classes", owns],
    ["people", "People", owns && shared],
  ];
  return open.filter(([, , isOpen]) => isOpen);
});

export const page = remembered<Page>("page", "label");
effect(() => {
  if (!pages.value.some(([key]) => key === page.value)) page.value = "label";
});
/** What the Agreement page shows: where readers differ, their fusion, or one of them. */
export const compared = signal<{ layer: "fused" | "differences"; reader: string }>({
  layer: "differences",
  reader: "",
});
export const tool = remembered<Tool>("tool", "brush");
/** In screen pixels. */
export const brushRadius = remembered("brush", 12);
export const shown = remembered("shown", { map: true, doubt: false, labels: true });
export const opacity = remembered("opacity", { map: 0.5, doubt: 0.5, labels: 0.6 });
export const slideId = remembered<number | null>("slide", null);
export const region = remembered<Region | null>("region", null);
export const chosenMeaning = remembered<number | null>("meaning", null);
export const helping = signal(false);
export const notice = signal<string | null>(null);
/** The place whose map is being graded, and the model that made it. */
export const graded = signal<(Place & { model: string }) | null>(null);

/** Before an audit has regions, its page shows a training slide, which must not be painted. */
export const painting = computed(() => {
  const { me, audit } = study.value;
  if (page.value === "agreement") return me.role === "owner";
  return (
    me.role !== "viewer" && (page.value === "label" || (page.value === "audit" && audit.length > 0))
  );
});

export const slide = computed(() => slideOf(slideId.value ?? undefined) ?? study.value.slides[0]);

export const MARKS = [
  { id: UNSURE, name: "Unsure", color: "#bbbbbb", key: "U", hint: "not learnt" },
  { id: EXCLUDED, name: "Exclude", color: "#2d2d2d", key: "X", hint: "not measured" },
];

/** The class or mark that is painted. A class that was merged away gives way to another. */
export const meaning = computed(() => {
  const { classes } = study.value;
  const chosen = [...classes, ...MARKS].find(({ id }) => id === chosenMeaning.value);
  return chosen ?? classes.find(({ name }) => name !== "background") ?? MARKS[0]!;
});

export function remembered<T>(name: string, initial: T): Signal<T> {
  const key = `histoloop/${study.value.project}/${name}`;
  const saved = sessionStorage.getItem(key);
  const value = signal(saved === null ? initial : (JSON.parse(saved) as T));
  effect(() => sessionStorage.setItem(key, JSON.stringify(value.value)));
  return value;
}

let noticeTimer: number | undefined;

export function say(text: string) {
  notice.value = text;
  clearTimeout(noticeTimer);
  noticeTimer = setTimeout(() => (notice.value = null), 2500 + 40 * text.length);
}

/** Runs work that the reader asked for, and tells them if it fails. */
export function attempt(work: () => Promise<unknown>) {
  work().catch((error: Error) => say(error.message));
}

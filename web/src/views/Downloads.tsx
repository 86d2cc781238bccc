import { effect, signal } from "@preact/signals";
import { ask, type Study } from "../api";
import { duration, percent } from "../format";
import { attempt, say } from "../sitting";
import { study } from "../study";

const FILES = {
  "maps.zip": ["Maps", "For QuPath, with pictures and areas"],
  "areas.csv": ["Areas", "mm² by slide and class"],
  "report.html": ["Report", "Scores and labels by round"],
  "labels.zip": ["Labels", "What readers drew, for QuPath"],
};

/** Asked for in this tab. Each is fetched when it is ready, whichever page is open by then. */
const wanted = signal<string[]>([]);

effect(() => {
  for (const name of wanted.value) {
    const { finished, available, problem } = study.value.downloads[name] ?? {};
    if (!finished) continue;
    wanted.value = wanted.value.filter((other) => other !== name);
    if (problem) say(problem);
    if (available)
      Object.assign(document.createElement("a"), {
        href: `api/downloads/${name}`,
        download: "",
      }).click();
  }
});

function prepare(name: string) {
  attempt(async () => {
    await ask(`downloads/${name}`, {});
    study.value = await ask<Study>("state"); // The last one may tell of an earlier, finished file.
    wanted.value = [...wanted.value, name];
  });
}

export function Downloads({ hasModel }: { hasModel: boolean }) {
  return (
    <section class="card downloads">
      <h2>Download</h2>
      {Object.entries(FILES).map(([name, [title, hint]]) => {
        const status = study.value.downloads[name];
        const busy = status !== undefined && !status.finished;
        const [, share, left] = status?.progress ?? [];
        const progress = `Preparing${share ? `, ${percent(share)}` : "…"}${left ? `, ${duration(left)} left` : ""}`;
        return (
          <div key={name}>
            <button
              disabled={busy || (!hasModel && name !== "labels.zip")}
              onClick={() => prepare(name)}
            >
              {title}
            </button>
            <small class={busy ? "busy" : status?.problem ? "bad" : ""}>
              {busy ? progress : (status?.problem ?? hint)}
            </small>
          </div>
        );
      })}
    </section>
  );
}

import * as act from "../actions";
import { meaning, region, slide } from "../sitting";
import { isBlind, slideOf, study } from "../study";
import { viewer } from "../viewer/viewer";
import { Layers } from "./Layers";
import { Meanings } from "./Meanings";

export function LabelPanel() {
  return (
    <aside>
      {study.value.me.role !== "viewer" && <Queue />}
      <Meanings />
      <Layers overlays={["map", "doubt", "labels"]} />
    </aside>
  );
}

function Queue() {
  const [here, { round, finished, batch, model }] = [region.value, study.value];
  return (
    <section class="queue">
      <h2>
        Round {round}{" "}
        <span>
          {Math.min(finished, batch)} of {batch} regions
        </span>
      </h2>
      <progress max={batch} value={finished} />
      {here && !act.waiting.value ? (
        <button class="reason" title="Back to this region" onClick={() => viewer.show(here)}>
          <b>{here.reason}</b>
          <small>{slideOf(here.slide)?.name}</small>
        </button>
      ) : (
        <p class="reason">{noRegion()}</p>
      )}
      {slide.value?.split === "test" && (
        <p class="warning">
          This is a test slide. Labels here score the model, and never teach it.
        </p>
      )}
      <div class="actions">
        <button class="primary wide" onClick={act.next}>
          Next region <kbd>N</kbd>
        </button>
        <button
          disabled={!here || !model || isBlind(here)}
          title="Take the map as right wherever you have not labelled"
          onClick={act.accept}
        >
          Accept map <kbd>A</kbd>
        </button>
        <button
          disabled={!here}
          title={`The rest of this region is ${meaning.value.name}`}
          onClick={act.fillRest}
        >
          Fill the rest <kbd>R</kbd>
        </button>
        <button
          disabled={!here}
          title="Regions like it become less likely"
          onClick={() => act.skip()}
        >
          Skip <kbd>S</kbd>
        </button>
        <button
          disabled={!here}
          title="Exclude this region from every area, and skip it"
          onClick={() => act.skip(true)}
        >
          Artefact <kbd>T</kbd>
        </button>
      </div>
    </section>
  );
}

function noRegion(): string {
  const { slides, queue_settled, embedding } = study.value;
  if (act.upcoming.value) return "Press N for a region worth labelling.";
  if (embedding !== null && !slides.some((each) => each.ready && each.split === "train")) {
    return "Regions come once the first slide has been read. You can already label anywhere.";
  }
  if (!queue_settled || embedding !== null) return "Choosing regions…";
  return "No other region is waiting. Label anywhere, or grade the maps.";
}

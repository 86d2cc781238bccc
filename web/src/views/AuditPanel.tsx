import { fillRest } from "../actions";
import { current, draw, drawing, MORE_REGIONS, next, previous, refusal } from "../audit";
import { percent } from "../format";
import { meaning } from "../sitting";
import { study } from "../study";
import { viewer } from "../viewer/viewer";
import { AuditScore } from "./AuditScore";
import { Layers } from "./Layers";
import { Meanings } from "./Meanings";

export function AuditPanel() {
  const { audit } = study.value;
  if (!audit.length) return <Invitation />;
  const [here, finished] = [current.value, audit.filter((each) => each.finished).length];
  return (
    <aside>
      {finished === audit.length && (
        <section>
          <AuditScore />
          <Draw>{`Add ${MORE_REGIONS} regions`}</Draw>
        </section>
      )}
      <section class="queue">
        <h2>
          Blind audit{" "}
          <span>
            {finished} of {audit.length} finished
          </span>
        </h2>
        <progress max={audit.length} value={finished} />
        {here && (
          <button class="reason" title="Back to this region" onClick={() => viewer.show(here)}>
            <b>
              Region {audit.indexOf(here) + 1}: {percent(here.share)} labelled
            </b>
            <small>Label all of it, glass too. Paint Unsure where you cannot tell.</small>
          </button>
        )}
        <div class="actions">
          <button class="primary wide" onClick={next}>
            Next region <kbd>N</kbd>
          </button>
          <button disabled={here === audit[0]} onClick={previous}>
            Previous <kbd>⇧ N</kbd>
          </button>
          <button title={`The rest of this region is ${meaning.value.name}`} onClick={fillRest}>
            Fill the rest <kbd>R</kbd>
          </button>
        </div>
      </section>
      <Meanings />
      <Layers overlays={["labels"]} />
    </aside>
  );
}

function Invitation() {
  const hasTests = study.value.slides.some(({ split }) => split === "test");
  return (
    <aside>
      <section class="audit">
        <h2>Blind audit</h2>
        <p>
          How good is the map, and are more labels worth your time? To find out, label a few random
          regions with the map hidden. The model never learns from them.
        </p>
        {!hasTests && (
          <p class="warning">
            This project has no test slides. Up to a fifth of the patients, among those that the
            model has never seen, will be set aside as such.
          </p>
        )}
        <Draw>{hasTests ? "Start the audit" : "Set patients aside and start"}</Draw>
      </section>
    </aside>
  );
}

function Draw({ children }: { children: string }) {
  if (study.value.me.role !== "owner") return null;
  return (
    <div class="actions">
      <button class="wide" disabled={drawing.value} onClick={() => void draw()}>
        {drawing.value ? "Drawing regions…" : children}
      </button>
      {refusal.value && <p class="reason wide">{refusal}</p>}
    </div>
  );
}

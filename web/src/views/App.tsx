import { discardRefused, outbox, retryRefused } from "../outbox";
import { count, duration, percent } from "../format";
import { helping, notice, page, type Page } from "../sitting";
import { study, trouble } from "../study";
import { AuditPanel } from "./AuditPanel";
import { Classes } from "./Classes";
import { GradePanel } from "./GradePanel";
import { Help } from "./Help";
import { LabelPanel } from "./LabelPanel";
import { Overview } from "./Overview";
import { Stage } from "./Stage";

const PAGES: Record<Page, string> = {
  label: "Label",
  grade: "Grade",
  audit: "Audit",
  overview: "Overview",
  classes: "Classes",
};

export function App() {
  const viewing = ["label", "grade", "audit"].includes(page.value);
  return (
    <>
      <header>
        <img src="icon.svg" alt="" />
        <h1>{study.value.name}</h1>
        <nav>
          {Object.entries(PAGES).map(([key, name]) => (
            <button
              key={key}
              aria-current={page.value === key}
              onClick={() => (page.value = key as Page)}
            >
              {name}
            </button>
          ))}
        </nav>
        <Activity />
        <Saving />
        <button onClick={() => (helping.value = true)}>
          Help <kbd>?</kbd>
        </button>
      </header>
      <main>
        <div class="bench" inert={!viewing}>
          {page.value === "grade" ? (
            <GradePanel />
          ) : page.value === "audit" ? (
            <AuditPanel />
          ) : (
            <LabelPanel />
          )}
          <Stage />
        </div>
        {page.value === "overview" && <Overview />}
        {page.value === "classes" && <Classes />}
        <Alerts />
        <p class="notice" role="status" hidden={!notice.value}>
          {notice}
        </p>
      </main>
      <Help />
    </>
  );
}

function Activity() {
  const { slides, embedding, embedding_progress, model, model_position, position } = study.value;
  const [, share, left] = embedding_progress ?? [];
  const ready = slides.filter((slide) => slide.ready).length;
  if (trouble.value) return <span class="activity" />;
  return (
    <span class="activity">
      {embedding !== null && (
        <span class="busy">
          Reading slide {ready + 1} of {slides.length}
          {share !== undefined && `, ${percent(share)}`}
          {left ? `, ${duration(left)} left` : ""}
        </span>
      )}
      {model_position < position ? (
        <span class="busy">Learning</span>
      ) : (
        model && <span>Map up to date</span>
      )}
    </span>
  );
}

function Saving() {
  const unsaved = outbox.value.length;
  const stuck = unsaved > 0 && (trouble.value || outbox.value.some((entry) => entry.refusal));
  return (
    <span id="saving" class={stuck ? "bad" : unsaved ? "" : "good"}>
      {stuck ? `${count(unsaved, "edit")} not saved` : unsaved ? "Saving…" : "All saved"}
    </span>
  );
}

function Alerts() {
  const refused = outbox.value.filter((entry) => entry.refusal);
  const discard = () =>
    confirm(`Discard ${count(refused.length, "unsaved edit")}?`) && discardRefused();
  return (
    <div class="alerts" role="alert">
      {trouble.value && (
        <p>
          <b>{trouble}</b> You can go on labelling. This browser keeps your edits, and sends them
          when the server is back.
        </p>
      )}
      {refused.length > 0 && (
        <p>
          <b>{count(refused.length, "edit")} could not be saved.</b> {refused[0]?.refusal}{" "}
          <button onClick={retryRefused}>Try again</button>{" "}
          <button onClick={discard}>Discard</button>
        </p>
      )}
      {!trouble.value && study.value.problems.map((problem) => <p key={problem}>{problem}</p>)}
    </div>
  );
}

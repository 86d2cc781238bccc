import { ask } from "../api";
import { discardRefused, outbox, retryRefused } from "../outbox";
import { count, duration, percent } from "../format";
import { attempt, helping, notice, page, pages } from "../sitting";
import { signedOut, study, trouble } from "../study";
import { sending } from "../uploading";
import { AgreementPanel } from "./AgreementPanel";
import { AuditPanel } from "./AuditPanel";
import { Classes } from "./Classes";
import { GradePanel } from "./GradePanel";
import { Help } from "./Help";
import { LabelPanel } from "./LabelPanel";
import { Overview } from "./Overview";
import { People } from "./People";
import { Stage } from "./Stage";
import { Uploads } from "./Uploads";

export function App() {
  const viewing = ["label", "grade", "audit", "agreement"].includes(page.value);
  return (
    <>
      <header>
        <img src="icon.svg" alt="" />
        <h1>{study.value.name}</h1>
        <nav>
          {pages.value.map(([key, name]) => (
            <button key={key} aria-current={page.value === key} onClick={() => (page.value = key)}>
              {name}
            </button>
          ))}
        </nav>
        <Activity />
        {study.value.me.role !== "viewer" && <Saving />}
        <button onClick={() => (helping.value = true)}>
          Help <kbd>?</kbd>
        </button>
        {study.value.shared && <SignOut />}
      </header>
      <main>
        <div class="bench" inert={!viewing}>
          {page.value === "grade" ? (
            <GradePanel />
          ) : page.value === "audit" ? (
            <AuditPanel />
          ) : page.value === "agreement" ? (
            <AgreementPanel />
          ) : (
            <LabelPanel />
          )}
          <Stage />
        </div>
        {page.value === "overview" && <Overview />}
        {page.value === "classes" && <Classes />}
        {page.value === "uploads" && <Uploads />}
        {page.value === "people" && <People />}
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
      {sending.value && <span class="busy">Sending, {percent(sending.value.share)}</span>}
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

function SignOut() {
  const leave = () =>
    (!outbox.value.length ||
      confirm("Some edits wait in this browser until you are back. Leave?")) &&
    attempt(() => ask("sign-out", {}).then(() => location.reload()));
  return (
    <>
      <b class="me">{study.value.me.name}</b>
      <button onClick={leave}>Sign out</button>
    </>
  );
}

function Alerts() {
  const refused = outbox.value.filter((entry) => entry.refusal);
  const discard = () =>
    confirm(`Discard ${count(refused.length, "unsaved edit")}?`) && discardRefused();
  return (
    <div class="alerts" role="alert">
      {signedOut.value && (
        <p>
          <b>You are signed out.</b> This browser keeps your edits, and sends them once you are
          back. <button onClick={() => location.reload()}>Sign in</button>
        </p>
      )}
      {trouble.value && !signedOut.value && (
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

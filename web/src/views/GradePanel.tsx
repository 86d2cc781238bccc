import { candidate, grade, index, queueWorst, row, sheet, turnTo } from "../grading";
import { study } from "../study";
import { Layers } from "./Layers";

export function GradePanel() {
  const now = sheet.value;
  if (typeof now === "string")
    return (
      <aside>
        <section>
          <h2>Grade</h2>
          <p class="reason">{now}</p>
        </section>
      </aside>
    );
  const finished = now.candidates.filter((each) => each.grades).length;
  const choices = [...Array(now.top + 1).keys(), null];
  return (
    <aside>
      <section>
        <h2>
          Region {index.value + 1} of {now.candidates.length} <span>{finished} graded</span>
        </h2>
        <progress max={now.candidates.length} value={finished} />
        <p>
          How good is round {now.round}’s map of each class, from <kbd>0</kbd> (poor) to{" "}
          <kbd>{now.top}</kbd> (perfect)? Press <kbd>Space</kbd> if the class is not here.
        </p>
      </section>
      <section class="grades">
        {study.value.classes.map(({ id, name, color }, at) => (
          <div key={id} aria-current={row.value === at}>
            <span>
              <i class="swatch" style={{ backgroundColor: color }} /> {name}
            </span>
            {choices.map((value) => (
              <button
                key={value}
                title={value === null ? "Not here" : undefined}
                aria-pressed={value === candidate.value?.grades?.[id]}
                onClick={() => grade(value, at)}
              >
                {value ?? "–"}
              </button>
            ))}
          </div>
        ))}
      </section>
      <section class="actions">
        <button disabled={!index.value} onClick={() => turnTo(index.value - 1)}>
          Previous <kbd>←</kbd>
        </button>
        <button
          disabled={index.value + 1 === now.candidates.length}
          onClick={() => turnTo(index.value + 1)}
        >
          Next <kbd>→</kbd>
        </button>
        <button class="primary wide" disabled={!finished} onClick={queueWorst}>
          Label the worst <kbd>Q</kbd>
        </button>
      </section>
      <Layers overlays={["map"]} />
    </aside>
  );
}

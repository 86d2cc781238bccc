import { area } from "../format";
import { choose } from "../keys";
import { MARKS, meaning, page, painting } from "../sitting";
import { study } from "../study";

export function Meanings() {
  return (
    <section class="meanings">
      <h2>{painting.value ? "Paint" : "Classes"}</h2>
      {study.value.classes.map(({ id, name, color, mm2 }, index) => (
        <Meaning
          key={id}
          {...{ id, name, color }}
          shortcut={"1234567890"[index]}
          hint={page.value === "agreement" ? "" : mm2 ? area(mm2) : "none yet"}
        />
      ))}
      {MARKS.map(({ key, ...mark }) => (
        <Meaning key={key} {...mark} shortcut={key} />
      ))}
    </section>
  );
}

function Meaning(props: {
  id: number;
  name: string;
  color: string;
  hint: string;
  shortcut?: string;
}) {
  return (
    <button
      aria-pressed={painting.value && meaning.value.id === props.id}
      title={props.name}
      onClick={() => choose(props.id)}
    >
      <i
        class={props.id < 0 ? "swatch striped" : "swatch"}
        style={{ backgroundColor: props.color }}
      />
      <span>{props.name}</span>
      <small>{props.hint}</small>
      {painting.value && props.shortcut && <kbd>{props.shortcut}</kbd>}
    </button>
  );
}

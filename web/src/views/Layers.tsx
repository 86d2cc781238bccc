import { toggle } from "../keys";
import { opacity, type Overlay, shown } from "../sitting";

const NAMES = { map: ["Map", "M"], doubt: ["Uncertainty", "D"], labels: ["Labels", "V"] };

export function Layers({ overlays }: { overlays: Overlay[] }) {
  return (
    <section class="layers">
      <h2>Show</h2>
      {overlays.map((overlay) => (
        <div key={overlay}>
          <label>
            <input
              type="checkbox"
              checked={shown.value[overlay]}
              onChange={() => toggle(overlay)}
            />
            {NAMES[overlay][0]}
          </label>
          <input
            type="range"
            aria-label={`${NAMES[overlay][0]} opacity`}
            min={0.1}
            max={1}
            step={0.05}
            value={opacity.value[overlay]}
            onInput={(event) =>
              (opacity.value = { ...opacity.value, [overlay]: event.currentTarget.valueAsNumber })
            }
          />
          <kbd>{NAMES[overlay][1]}</kbd>
        </div>
      ))}
    </section>
  );
}

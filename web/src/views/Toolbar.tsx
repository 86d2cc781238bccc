import { undo } from "../actions";
import { done, undone } from "../history";
import { brushRadius, tool, type Tool } from "../sitting";

const TOOLS: [Tool, name: string, key: string, icon: string][] = [
  ["brush", "Brush", "B", "M19 4 10 13m0 0c-4-1-3 5-6 6 5 2 9-2 6-6Z"],
  ["eraser", "Eraser", "E", "m4 15 9-10 7 6-7 8H8Zm4-4 7 6m-2 2h7"],
  ["lasso", "Lasso", "L", "M8 15C1 12 5 5 12 5s10 5 6 8-7 2-10 2c-2 2 2 3-1 6"],
  ["polygon", "Polygon", "P", "m12 4 8 6-4 10-10-2-2-9Z"],
  ["pan", "Hand", "H", "M12 3v18M3 12h18M9 6l3-3 3 3M9 18l3 3 3-3M6 9l-3 3 3 3m12-6 3 3-3 3"],
  ["find", "Find more", "F", "M10 4a6 6 0 1 0 .01 0Zm5 11 5 5"],
];

export function Toolbar() {
  return (
    <div class="toolbar" role="toolbar">
      {TOOLS.map(([own, name, key, icon]) => (
        <button
          key={own}
          title={`${name} (${key})`}
          aria-pressed={tool.value === own}
          onClick={() => (tool.value = own)}
        >
          <Icon path={icon} /> {name}
        </button>
      ))}
      <input
        type="range"
        aria-label="Brush size"
        title="Brush size ([ and ])"
        min={2}
        max={60}
        value={brushRadius.value}
        onInput={(event) => (brushRadius.value = event.currentTarget.valueAsNumber)}
      />
      <button title="Undo (Ctrl+Z)" disabled={!done.value.length} onClick={() => undo()}>
        <Icon path="M9 5 4 10l5 5M4 10h11a5 5 0 0 1 0 10h-3" />
      </button>
      <button
        title="Redo (Ctrl+Shift+Z)"
        disabled={!undone.value.length}
        onClick={() => undo(false)}
      >
        <Icon path="m15 5 5 5-5 5m5-5H9a5 5 0 0 0 0 10h3" />
      </button>
    </div>
  );
}

function Icon({ path }: { path: string }) {
  return (
    <svg viewBox="0 0 24 24" aria-hidden="true">
      <path d={path} />
    </svg>
  );
}

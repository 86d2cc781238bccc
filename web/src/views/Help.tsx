import { useSignalEffect } from "@preact/signals";
import { useRef } from "preact/hooks";
import { SHORTCUTS } from "../keys";
import { helping } from "../sitting";

const MORE: Record<string, [key: string, what: string][]> = {
  Regions: [
    ["⇧ N", "Previous region"],
    ["1–9", "Choose a class"],
    ["Ctrl Z", "Undo; with Shift, redo"],
  ],
  Tools: [["Alt", "Hold it to erase"]],
  View: [
    ["Space", "Hold it and drag to move, or drag with the right button"],
    ["Wheel", "Zoom"],
  ],
};

export function Help() {
  const dialog = useRef<HTMLDialogElement>(null);
  useSignalEffect(() => (helping.value ? dialog.current?.showModal() : dialog.current?.close()));
  return (
    <dialog ref={dialog} onClose={() => (helping.value = false)}>
      <p>
        Label only what you are sure of: a scribble counts, and what you leave is unknown. The map
        learns from each stroke. Where it is already right, accept it and paint over its mistakes.
      </p>
      <div class="keys">
        {Object.entries(SHORTCUTS).map(([group, shortcuts]) => (
          <section key={group}>
            <h2>{group}</h2>
            {[...shortcuts, ...(MORE[group] ?? [])].map(([key, what]) => (
              <p key={key}>
                <kbd>{key}</kbd> {what}
              </p>
            ))}
          </section>
        ))}
      </div>
      <button class="primary" onClick={() => (helping.value = false)}>
        Close
      </button>
    </dialog>
  );
}

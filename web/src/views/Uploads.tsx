import { signal } from "@preact/signals";
import { openSlide } from "../actions";
import { ask, type Upload } from "../api";
import { bytes, count, percent } from "../format";
import { attempt } from "../sitting";
import { slideOf, study } from "../study";
import { type Chosen, dropped, sending, tidied, upload } from "../uploading";

// They outlast the page, since a reader goes on labelling during an upload.
const chosen = signal<Chosen[]>([]);
const refusal = signal("");

export function Uploads() {
  const choose = ({ currentTarget: input }: { currentTarget: HTMLInputElement }) => {
    const files = [...(input.files ?? [])];
    chosen.value = tidied(
      files.map((file) => ({ path: file.webkitRelativePath || file.name, file })),
    );
    input.value = "";
  };
  const drop = (event: DragEvent) => {
    event.preventDefault();
    const entries = [...event.dataTransfer!.items].flatMap((item) => item.webkitGetAsEntry() ?? []);
    attempt(async () => (chosen.value = tidied(await dropped(entries))));
  };
  const size = chosen.value.reduce((sum, { file }) => sum + file.size, 0);
  return (
    <div class="page narrow" onDragOver={(event) => event.preventDefault()} onDrop={drop}>
      <section class="card">
        <h2>Upload slides</h2>
        <div class="drop">
          <b>
            {chosen.value.length
              ? `${chosen.value[0]!.path}: ${count(chosen.value.length, "file")}, ${bytes(size)}`
              : "Drop slides here"}
          </b>
          <small>
            A slide of several files needs them all, such as an .mrxs file with its folder.
          </small>
          <span>
            <label class="button">
              Choose files <input type="file" multiple onChange={choose} />
            </label>{" "}
            <label class="button">
              Choose a folder <input type="file" {...{ webkitdirectory: true }} onChange={choose} />
            </label>
          </span>
        </div>
        <form class="details" onSubmit={send}>
          <label>
            Patient <input type="text" name="patient" placeholder="optional" maxLength={100} />
          </label>
          <label>
            Site <input type="text" name="site" placeholder="optional" maxLength={100} />
          </label>
          <label>
            µm per pixel
            <input
              type="text"
              name="scale"
              placeholder="if the file has none"
              pattern=" *\d*[.,]?\d+ *"
            />
          </label>
          <button class="primary" disabled={!chosen.value.length || sending.value !== null}>
            Send
          </button>
        </form>
        {sending.value && (
          <p>
            <progress value={sending.value.share} />
            {sending.value.stalled
              ? `${sending.value.stalled} The upload goes on once it is back.`
              : `Sending, ${percent(sending.value.share)}. You can go on labelling in this tab.`}
          </p>
        )}
        <p class="bad" role="alert">
          {refusal}
        </p>
      </section>
      {study.value.uploads.toReversed().map((each) => (
        <Sent key={each.id} {...each} />
      ))}
    </div>
  );
}

function send(event: SubmitEvent) {
  event.preventDefault();
  const given = Object.fromEntries(new FormData(event.currentTarget as HTMLFormElement));
  const { patient, site, scale } = given as Record<"patient" | "site" | "scale", string>;
  const um_per_px = scale.trim() ? Number(scale.replace(",", ".")) : null;
  refusal.value = "";
  upload(chosen.value, { patient, site, um_per_px }).catch(
    (error: Error) => (refusal.value = error.message),
  );
}

function Sent({ id, name, size, reader, state, problem, slides }: Upload) {
  const { me, model } = study.value;
  const status = {
    receiving:
      sending.value?.id === id
        ? "Being sent."
        : "Not finished. To go on, send the same files again.",
    checking: "Being checked…",
    refused: "Not added. Once that is put right, send it again.",
    added: "",
  };
  return (
    <section class="card sent">
      <h2>
        {name}
        <span>
          {bytes(size)} {reader !== me.name && `from ${reader}`}
        </span>
      </h2>
      {status[state] && <p>{status[state]}</p>}
      {problem && <p class="bad">{problem}</p>}
      {slides.map(slideOf).map(
        (slide) =>
          slide && (
            <p key={slide.id}>
              <button onClick={() => openSlide(slide.id)}>Open {slide.name}</button>{" "}
              {slide.problem ??
                (slide.ready ? (model ? "Mapped." : "Read.") : "Waiting to be read.")}{" "}
              {slide.split === "test" && "It is a test slide, as its patient's others are. "}
              {me.role === "owner" && <Remove {...slide} />}
            </p>
          ),
      )}
      {(state === "receiving" || state === "refused") && (
        <button onClick={() => attempt(() => ask(`uploads/${id}/discard`, {}))}>Discard</button>
      )}
    </section>
  );
}

function Remove({ id, name }: { id: number; name: string }) {
  const remove = () =>
    confirm(`Take ${name} out of the project? Its file and labels are kept.`) &&
    attempt(() => ask(`slides/${id}/remove`, {}));
  return <button onClick={remove}>Remove</button>;
}

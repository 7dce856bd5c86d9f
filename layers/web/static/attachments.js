// The files that go with the next message.

import { button, byId, element, setText } from "./dom.js";

const MIB = 1024 * 1024;
const MOST_BYTES = 20 * MIB;
const LARGEST_PICTURE = 3_750_000; // bytes; every provider accepts this much
const LONGEST_SIDE = 2000; // pixels

let files = [];

export const attached = () => files;

export function attach(added) {
  const all = [...files, ...added];
  const isTooMuch = all.reduce((sum, file) => sum + (isALargePicture(file) ? MIB : file.size), 0) > MOST_BYTES;
  setText(byId("box-error"), isTooMuch ? `A message takes at most ${MOST_BYTES / MIB} MiB of files.` : "");
  if (!isTooMuch) show(all);
}

export const detach = (gone) => show(files.filter((file) => !gone.includes(file)));

function show(all) {
  files = all;
  const chip = (file) => Object.assign(button(`${file.name} ✕`, "chip", () => detach([file])), { ariaLabel: `Remove ${file.name}` });
  byId("attached").replaceChildren(...files.map(chip));
  byId("words").dispatchEvent(new Event("input"));
}

// Resolves to the files in the form that the server takes. Rejects if one cannot be read.
export const encoded = (chosen) => Promise.all(chosen.map(encode));

async function encode(file) {
  try {
    return { name: file.name, base64: await inBase64(isALargePicture(file) ? await smaller(file) : file) };
  } catch (error) {
    throw new Error(`${file.name} cannot be read: ${error.message}`);
  }
}

const isALargePicture = (file) => /^image\/(png|jpeg|webp)$/.test(file.type) && file.size > LARGEST_PICTURE;

// Scales a picture down, since a phone's photograph is larger than a model accepts.
async function smaller(file) {
  const picture = await createImageBitmap(file);
  const scale = Math.min(1, LONGEST_SIDE / Math.max(picture.width, picture.height));
  const canvas = Object.assign(element("canvas"), { width: picture.width * scale, height: picture.height * scale });
  const pen = Object.assign(canvas.getContext("2d"), { fillStyle: "white" });
  pen.fillRect(0, 0, canvas.width, canvas.height);
  pen.drawImage(picture, 0, 0, canvas.width, canvas.height);
  return new Promise((resolve) => canvas.toBlob(resolve, "image/jpeg", 0.9));
}

function inBase64(blob) {
  return new Promise((resolve, reject) => {
    const onload = () => resolve(blob.size ? reader.result.slice(reader.result.lastIndexOf(",") + 1) : "");
    const reader = Object.assign(new FileReader(), { onload, onerror: () => reject(reader.error) });
    reader.readAsDataURL(blob);
  });
}

byId("attach").addEventListener("click", () => byId("chooser").click());
byId("chooser").addEventListener("change", ({ target }) => {
  attach([...target.files]);
  target.value = "";
});
// A file cannot be kept over a reload, so the browser asks first.
addEventListener("beforeunload", (event) => files.length && event.preventDefault());

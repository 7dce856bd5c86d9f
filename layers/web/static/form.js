// The fields of a control. The form stays open until what was typed has been accepted.

import { byId, element, setText } from "./dom.js";

// `submit(values, errorLine)` resolves to the server's answer. So does this, or to null if the person went back.
export function fillIn({ label, fields }, submit) {
  const dialog = byId("form-dialog");
  const inputs = fields.map(({ argument, verbatim: value, is_long }) => Object.assign(element(is_long ? "textarea" : "input"), { name: argument, value, dir: "auto", autocomplete: "off" }));
  setText(byId("form-title"), label);
  setText(byId("form-error"), "");
  byId("form-fields").replaceChildren(...fields.map((field, at) => element("label", "", field.label, inputs[at])));
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => resolve(null);
    byId("form").onsubmit = async (event) => {
      event.preventDefault();
      const answer = await submit(Object.fromEntries(inputs.map(({ name, value }) => [name, value.trim()])), byId("form-error"));
      if (answer.error) return;
      resolve(answer);
      dialog.close();
    };
  });
}

byId("form-back").addEventListener("click", () => byId("form-dialog").close());

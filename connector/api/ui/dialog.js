// Asks before something is done that cannot be undone.

import { $, notify, onPress, write } from "./dom.js";

const dialog = $("dialog");
const editor = $("dialog textarea");
let current = null;

// `act` gets the edited text, if there is any. The dialog stays open if it fails.
export function confirm({ question, consequence, verb, isDangerous = false, text, act }) {
  current = { act, text };
  write("#question", question);
  write("#consequence", consequence);
  write("#confirm", verb);
  $("#confirm").className = isDangerous ? "primary danger" : "primary";
  editor.hidden = text === undefined;
  editor.value = text ?? "";
  notify("dialog .notice", null);
  if (!dialog.open) dialog.showModal();
  if (!editor.hidden) editor.focus();
}

export const closeDialog = () => dialog.close();

onPress($("#cancel"), closeDialog);
onPress($("#confirm"), async () => {
  const asked = current;
  try {
    await asked.act(editor.value);
    if (asked === current) dialog.close();
  } catch (error) {
    if (asked === current) notify("dialog .notice", error.isInDoubt ? `It is not known whether that took effect: ${error.message}` : error.message);
  }
});

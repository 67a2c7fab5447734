// What every other module uses: elements, messages, the server, and what is remembered across reloads.

export const byId = (id) => document.getElementById(id);
export const spell = (number) => number.toLocaleString("en");
export const counted = (number, noun) => `${spell(number)} ${noun}${number === 1 ? "" : "s"}`;

/** Make an element. Text is always put in as text, never as markup. */
export function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

export function say(text, isFault = false) {
  byId("message").textContent = text;
  byId("message").classList.toggle("fault", isFault);
}

/** Have the server do an action. An error's `isConflict` says that the page is out of date. */
export async function ask(action, parameters = {}) {
  let response;
  try {
    response = await fetch(`api/${action}`, {
      method: "POST",
      headers: { "Content-Type": "application/json", "X-Key": location.hash.slice(1) },
      body: JSON.stringify(parameters),
    });
  } catch {
    throw new Error("review has stopped, so that was not done. Your earlier labels are safe: start it again");
  }
  const answer = await response.json().catch(() => ({ error: "review failed; its terminal says why" }));
  if (!response.ok) {
    throw Object.assign(new Error(answer.error), { isConflict: response.status === 409 });
  }
  return answer;
}

export function recall(name, otherwise) {
  return JSON.parse(sessionStorage.getItem(`${location.hash}/${name}`)) ?? otherwise;
}

export function remember(name, value) {
  sessionStorage.setItem(`${location.hash}/${name}`, JSON.stringify(value));
}

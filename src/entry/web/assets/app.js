// Every page works without this. It keeps a live page current, and spares a click or two.

const PAUSE_MS = 1000;
const LONGEST_PAUSE_MS = 10_000;

/** What the server last sent for each element, before the reader opened or typed anything.
 * @type {Map<string, string>} */
const sent = new Map();

/** @param {Element} element */
function remember(element) {
  for (const part of [element, ...element.querySelectorAll("[id]")]) sent.set(part.id, part.outerHTML);
}

/**
 * Brings the children of a `data-live` element up to date. One that has not changed is left alone, with its focus,
 * its selection and whatever was typed into it. Returns whether any changed.
 * @param {Element} shown
 * @param {Element} fresh
 * @returns {boolean}
 */
function update(shown, fresh) {
  const parts = [...fresh.children];
  const wanted = new Set(parts.map((part) => part.id));
  for (const old of [...shown.children]) if (!wanted.has(old.id)) old.remove();
  let changed = false;
  parts.forEach((part, place) => {
    const old = document.getElementById(part.id);
    if (old?.hasAttribute("data-live")) changed = update(old, part) || changed;
    else if (!old || sent.get(part.id) !== part.outerHTML) {
      remember(part);
      old?.remove();
      shown.insertBefore(part, shown.children[place] ?? null);
      changed = true;
    }
  });
  return changed;
}

/** @param {Element} live */
async function follow(live) {
  remember(live);
  for (let pause = PAUSE_MS; ; pause = Math.min(pause * 1.1, LONGEST_PAUSE_MS)) {
    await new Promise((resume) => setTimeout(resume, pause));
    if (document.hidden) continue;
    const answer = await fetch(location.href).catch(() => null);
    if (answer?.redirected) return location.reload();
    const page = answer?.ok ? await answer.text().catch(() => "") : "";
    const fresh = new DOMParser().parseFromString(page, "text/html").getElementById(live.id);
    if (!fresh) continue;
    if (update(live, fresh)) pause = PAUSE_MS;
    if (!fresh.hasAttribute("data-live")) return;
  }
}

const live = document.querySelector("main > [data-live]");
if (live) follow(live);

for (const form of document.querySelectorAll("form")) {
  if (form.hasAttribute("data-submit-at-once")) form.submit();
}

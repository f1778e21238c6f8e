// Keyboard shortcuts, and the dashboard's refresh. Every page works without this file.
"use strict";

const REFRESH_MS = 10_000;

function moveAmongRows(step) {
  const links = [...document.querySelectorAll("main tbody tr")]
    .map((row) => row.querySelector("a"))
    .filter(Boolean);
  const row = document.activeElement.closest("tr");
  const place = links.findIndex((link) => link.closest("tr") === row);
  links[Math.min(Math.max(place + step, 0), links.length - 1)]?.focus();
}

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  const going = document.body.classList.contains("going");
  document.body.classList.remove("going");
  if (event.key === "Escape") {
    if (event.target.id === "search") event.target.blur();
    else document.querySelector("[data-cancel]")?.click();
  } else if (event.target.matches("input, select, textarea")) {
    return;
  } else if (going) {
    [...document.querySelectorAll("[data-key]")].find((link) => link.dataset.key === event.key)?.click();
  } else if (event.key === "g") {
    document.body.classList.add("going");
  } else if (event.key === "/") {
    event.preventDefault();
    document.getElementById("search")?.select();
  } else if (event.key === "j" || event.key === "k") {
    moveAmongRows(event.key === "j" ? 1 : -1);
  }
});

async function refresh() {
  if (document.hidden) return;
  try {
    const headers = { "X-Refresh": "1" };
    const response = await fetch(location.href, { headers, signal: AbortSignal.timeout(REFRESH_MS) });
    if (response.redirected) return location.assign(response.url);
    if (!response.ok) throw new Error(response.statusText);
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    const links = () => [...document.querySelectorAll("main a")];
    const focused = links().indexOf(document.activeElement);
    document.getElementById("main").replaceWith(page.getElementById("main"));
    links()[focused]?.focus({ preventScroll: true });
  } catch {
    document.getElementById("stale").hidden = false;
  }
}

if (document.querySelector("main[data-refresh]")) setInterval(refresh, REFRESH_MS);

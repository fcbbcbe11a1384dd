// The URL is the page's state: `applyUrl` updates the page from it, and every user action only changes the URL.
const DEBOUNCE_MS = 100;
const HISTORY_ENTRY_MS = 1500; // typing after a pause this long starts a new history entry
const POLL_INTERVAL_MS = 2000;
const MAX_AUTO_REFRESH_SCROLL = 100; // pixels

const [queryInput, filterForm, filterToggle, results, refreshButton, connectionNotice, statusRegion] = [
  "q", "filters", "toggle", "results", "refresh", "connection", "status",
].map((id) => document.getElementById(id));
const getFields = () => [queryInput, ...filterForm.querySelectorAll("[name]")];
const getCards = () => [...results.querySelectorAll(".grid > *")];
const getParameters = (url = location.href) => new URL(url).searchParams;

// The parts of a URL that identify the search, and the open page.
function getSearchKey(parameters) {
  const entries = getFields().map(({ name }) => [name, parameters.get(name)]);
  return new URLSearchParams(entries.filter(([, value]) => value)).toString();
}
const getPageKey = (parameters) => parameters.has("image") && `${parameters.get("page") ?? 1} ${parameters.get("image")}`;
const findCard = (pageKey) => getCards().find((card) => card.href && getPageKey(getParameters(card.href)) === pageKey);

// The poll loop repeats the request behind each note that has the class `retry`.
function createErrorNote(textContent, isRetried) {
  return Object.assign(document.createElement("p"), { className: `warning note${isRetried ? " retry" : ""}`, textContent });
}

// Resolves to the server's HTML, in which all text is escaped; to an error message; or to null if aborted.
async function fetchFragment(url, signal) {
  const template = document.createElement("template");
  let response;
  try {
    const options = { signal, headers: { "X-Time-Zone": Intl.DateTimeFormat().resolvedOptions().timeZone } };
    response = await fetch(url, options);
    if (await renewToken(response.headers.get("X-Token-Challenge"))) response = await fetch(url, options);
    const text = await response.text();
    if (!response.ok) throw new Error(text);
    template.innerHTML = text;
  } catch (error) {
    const message = error instanceof TypeError ? "The server is not responding. Retrying…" : error.message;
    template.content.append(createErrorNote(message, response?.status !== 404));
  }
  return signal?.aborted ? null : template.content;
}

// The result list.

let searchKey = getSearchKey(getParameters());
let searchController = new AbortController(); // aborts all requests of the current search
let nextPageRequest = null;
let isLoadingResults = false;

const thumbnailObserver = new IntersectionObserver(
  (entries) => entries.forEach(({ target, isIntersecting }) => updateThumbnail(target, isIntersecting)),
  { rootMargin: "300px" },
);
const endObserver = new IntersectionObserver((entries) => entries.some((entry) => entry.isIntersecting) && loadNextPage(), {
  rootMargin: "1200px",
});

// A thumbnail that scrolls out of range is aborted, so that it does not delay the visible ones.
async function updateThumbnail(thumbnail, isInRange) {
  thumbnail.controller?.abort();
  if (!isInRange) return;
  thumbnail.controller = new AbortController();
  const signal = AbortSignal.any([thumbnail.controller.signal, searchController.signal]);
  const content = await fetchFragment(thumbnail.dataset.preview, signal);
  if (!content) return;
  thumbnailObserver.unobserve(thumbnail);
  thumbnail.prepend(content);
}

function observeCards() {
  results.querySelectorAll("[data-preview]:not(:has(svg, .note))").forEach((thumbnail) => thumbnailObserver.observe(thumbnail));
  endObserver.disconnect();
  if (results.querySelector("[data-next-start]")) endObserver.observe(getCards().at(-1));
}

// Replaces the list with the first `cardCount` results of the current search, and scrolls to `scrollTop` if given.
async function loadResults({ cardCount = 0, scrollTop } = {}) {
  searchController.abort();
  searchController = new AbortController();
  nextPageRequest = null;
  thumbnailObserver.disconnect();
  endObserver.disconnect();
  isLoadingResults = true;
  const content = await fetchFragment(`results?${searchKey}&count=${cardCount}`, searchController.signal);
  if (!content) return;
  // Reusing loaded thumbnails avoids flicker.
  const loaded = new Map([...results.querySelectorAll("[data-preview]:has(svg)")].map((element) => [element.dataset.preview, element]));
  for (const thumbnail of content.querySelectorAll("[data-preview]")) {
    thumbnail.prepend(...(loaded.get(thumbnail.dataset.preview)?.children ?? []));
  }
  const focusedUrl = results.contains(document.activeElement) && document.activeElement.href;
  results.replaceChildren(content);
  getCards().find(({ href }) => href === focusedUrl)?.focus({ preventScroll: true });
  statusRegion.textContent = results.firstElementChild.textContent;
  refreshButton.hidden = true;
  isLoadingResults = false;
  if (scrollTop !== undefined) scrollTo(0, scrollTop);
  observeCards();
}

const reloadResults = () => loadResults({ cardCount: getCards().length });

function loadNextPage() {
  const grid = results.querySelector("[data-next-start]");
  if (!grid || isLoadingResults) return;
  nextPageRequest ??= fetchFragment(`results?${searchKey}&start=${grid.dataset.nextStart}`, searchController.signal).then((content) => {
    if (!content) return;
    nextPageRequest = null;
    const nextGrid = content.querySelector(".grid");
    results.querySelector(":scope > .note")?.remove();
    if (!nextGrid) return grid.after(content);
    const getIdentity = (card) => card.href ?? card.textContent;
    const listed = new Set(getCards().map(getIdentity)); // a running job shifts the offsets
    grid.append(...[...nextGrid.children].filter((card) => !listed.has(getIdentity(card))));
    if (nextGrid.dataset.nextStart) grid.dataset.nextStart = nextGrid.dataset.nextStart;
    else delete grid.dataset.nextStart;
    observeCards();
  });
  return nextPageRequest;
}

// Each history entry stores its list length and scroll position, which the browser cannot restore by itself.
history.scrollRestoration = "manual";
let scrollTimer = null;

function saveListState() {
  clearTimeout(scrollTimer);
  if (!isLoadingResults) history.replaceState({ ...history.state, cardCount: getCards().length, scrollTop: scrollY }, "");
}
addEventListener("scroll", () => {
  clearTimeout(scrollTimer);
  scrollTimer = setTimeout(saveListState, DEBOUNCE_MS);
});

// The viewer.

let openPageKey = false;
let viewerController = new AbortController();

// The open page's card, or else the first card of the same file.
function findOpenCard() {
  const image = openPageKey.slice(openPageKey.indexOf(" ") + 1);
  return findCard(openPageKey) ?? getCards().find((card) => card.href && getParameters(card.href).get("image") === image);
}

const viewer = new Viewer({
  onClose: interceptLinks("a.card", { getClosedUrl: () => `?${searchKey}`, isOpen: () => openPageKey, applyUrl }),
  async onStep(offset) {
    if (offset > 0 && findOpenCard() === getCards().at(-1)) await loadNextPage();
    if (openPageKey) findOpenCard()?.[offset > 0 ? "nextElementSibling" : "previousElementSibling"]?.click();
  },
});

async function loadViewer(pageKey) {
  viewerController.abort();
  if (!pageKey) {
    viewer.hideImage();
    revealLink(findOpenCard());
  }
  openPageKey = pageKey;
  if (!pageKey) return;
  viewerController = new AbortController();
  const content = await fetchFragment(`viewer${location.search}`, viewerController.signal);
  if (!content) return;
  const svg = content.querySelector("svg");
  const aside = content.querySelector("aside") ?? document.createElement("aside");
  if (!aside.children.length) aside.append(content);
  svg?.querySelector("image")?.addEventListener("error", () => aside.prepend(createErrorNote("The image did not load.", true)));
  viewer.showImage(svg, aside);
}

// The target is relative to the URL, not to the loaded page, so that rapid presses all count.
const getPageNumber = () => Number(getParameters().get("page") ?? 1);

function openPageNumber(pageNumber) {
  const pageCount = Number(document.getElementById("page-number")?.max);
  if (!(1 <= pageNumber && pageNumber <= pageCount)) return;
  const parameters = getParameters();
  parameters.set("page", pageNumber);
  history.replaceState(history.state, "", `?${parameters}`);
  applyUrl();
}
viewer.actions.turn = (button) => openPageNumber(getPageNumber() + Number(button.dataset.offset));
viewer.dialog.addEventListener("change", ({ target }) => {
  if (target.id === "page-number" && target.reportValidity()) openPageNumber(target.valueAsNumber);
});

// The URL.

function applyUrl() {
  const parameters = getParameters();
  for (const field of getFields()) {
    const value = parameters.get(field.name) ?? "";
    if (field.type === "checkbox") field.checked = Boolean(value);
    else if (field.value !== value) field.value = value;
  }
  filterToggle.querySelector("b").textContent = getFields().filter(({ name }) => name !== "q" && parameters.get(name)).length || "";
  if (getSearchKey(parameters) !== searchKey) {
    searchKey = getSearchKey(parameters);
    loadResults({ scrollTop: 0, ...history.state });
  }
  if (getPageKey(parameters) !== openPageKey) loadViewer(getPageKey(parameters));
}

let inputTimer = null;
let lastInputTime = -Infinity;

function submitSearch() {
  clearTimeout(inputTimer);
  const parameters = new FormData(filterForm);
  parameters.set("q", queryInput.value);
  if (getSearchKey(parameters) === searchKey) return;
  const isSameEntry = performance.now() - lastInputTime < HISTORY_ENTRY_MS;
  saveListState();
  history[isSameEntry ? "replaceState" : "pushState"](null, "", `?${getSearchKey(parameters)}`);
  lastInputTime = performance.now();
  applyUrl();
}

for (const form of document.forms) {
  form.addEventListener("input", () => {
    clearTimeout(inputTimer);
    inputTimer = setTimeout(submitSearch, DEBOUNCE_MS);
  });
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    submitSearch();
    lastInputTime = -Infinity;
    if (matchMedia("(pointer: coarse)").matches) queryInput.blur(); // hides the on-screen keyboard
  });
}
addEventListener("popstate", () => {
  clearTimeout(scrollTimer);
  lastInputTime = -Infinity;
});
filterToggle.addEventListener("click", () => {
  filterForm.hidden = !filterForm.hidden && scrollY < filterForm.offsetHeight;
  filterToggle.ariaExpanded = !filterForm.hidden;
  if (!filterForm.hidden) scrollTo(0, 0);
});
filterForm.addEventListener("click", ({ target }) => {
  if (target.id !== "clear") return;
  for (const field of filterForm.querySelectorAll("[name]")) {
    if (field.type === "checkbox") field.checked = false;
    else field.value = "";
  }
  submitSearch();
});

// The keyboard: `/` focuses the search box, arrows move between cards, and Page Up and Page Down turn pages.
document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  const { key, target } = event;
  const cards = getCards();
  const index = cards.indexOf(target);
  const columnCount = cards.filter((card) => card.offsetTop === cards[0].offsetTop).length;
  const cardOffset = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -columnCount, ArrowDown: columnCount }[key];
  const pageOffset = { PageUp: -1, PageDown: 1 }[key];
  if (openPageKey && pageOffset && document.getElementById("page-number")) openPageNumber(getPageNumber() + pageOffset);
  else if (openPageKey) return;
  else if (key === "/" && !target.matches("input")) queryInput.focus(), queryInput.select();
  else if (key === "ArrowDown" && target === queryInput) cards[0]?.focus();
  else if (cardOffset && index >= 0) (cards[Math.min(index + cardOffset, cards.length - 1)] ?? queryInput).focus();
  else return;
  event.preventDefault();
});

// Polling: a running job's new rows, and recovery after the server was unavailable.

function updateFilterOptions(fragment) {
  for (const source of fragment.querySelectorAll("select")) {
    const select = filterForm.elements[source.name];
    const optionsByValue = new Map(Array.from(select.options, (option) => [option.value, option]));
    // Options are only inserted, which leaves the selection and an open list undisturbed.
    [...source.options].forEach((option, index) => optionsByValue.has(option.value) || select.add(option, index));
    select.parentNode.hidden = select.length < 2;
  }
}

function retryFailedRequests() {
  if (viewer.dialog.open && viewer.dialog.querySelector(".retry")) loadViewer(openPageKey);
  if (results.querySelector(":scope > .retry")) return reloadResults();
  results.querySelectorAll(".retry").forEach((note) => note.remove());
  observeCards();
}

// After a restart, computes the new token from the server's challenge, as access_control.py describes.
async function renewToken(challenge) {
  if (!challenge || !results.dataset.reconnectKey || !crypto.subtle) return false;
  const [keyBytes, message] = [results.dataset.reconnectKey, challenge].map((text) => new TextEncoder().encode(text));
  const key = await crypto.subtle.importKey("raw", keyBytes, { name: "HMAC", hash: "SHA-256" }, false, ["sign"]);
  const signature = new Uint8Array(await crypto.subtle.sign("HMAC", key, message), 0, 24);
  const token = Array.from(signature, (byte) => byte.toString(16).padStart(2, "0")).join("");
  return (await fetch(`?token=${token}`, { redirect: "manual" })).type === "opaqueredirect";
}

async function pollServer() {
  const fragment = !document.hidden && (await fetchFragment("filters"));
  const version = fragment && fragment.querySelector("[data-version]")?.dataset.version;
  if (fragment) {
    connectionNotice.hidden = Boolean(version);
    connectionNotice.textContent = version ? "" : fragment.textContent;
  }
  if (version && !isLoadingResults) {
    updateFilterOptions(fragment);
    if (document.querySelector(".retry")) await retryFailedRequests();
    // Replacing the list would move what the user is looking at, unless it is scrolled to the top.
    if (version !== document.getElementById("total")?.dataset.version) {
      if (!openPageKey && scrollY < MAX_AUTO_REFRESH_SCROLL) await reloadResults();
      else refreshButton.hidden = false;
    }
  }
  setTimeout(pollServer, POLL_INTERVAL_MS);
}
refreshButton.addEventListener("click", reloadResults);

// The server renders the first page of results in its own time zone, which date filters depend on.
if (history.state?.scrollTop || /\b(since|until)=/.test(searchKey)) loadResults({ ...history.state });
else observeCards();
applyUrl();
setTimeout(pollServer, POLL_INTERVAL_MS);

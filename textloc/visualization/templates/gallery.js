const CAPTION_CONTEXT = 12; // characters shown before a match

const links = [...document.querySelectorAll("a.thumbnail")];
const getAside = (card) => card.querySelector("template").content.firstElementChild;
let openLink = null;

function applyUrl() {
  const link = links.find(({ hash }) => hash === location.hash);
  if (link) viewer.showImage(link.firstElementChild.cloneNode(true), getAside(link.parentNode).cloneNode(true));
  else viewer.hideImage(), revealLink(openLink);
  openLink = link;
}

const viewer = new Viewer({
  onClose: interceptLinks("a.thumbnail", { getClosedUrl: () => location.href.split("#")[0], isOpen: () => openLink, applyUrl }),
  onStep(offset) {
    const visibleLinks = links.filter((link) => !link.parentNode.hidden);
    visibleLinks[visibleLinks.indexOf(openLink) + offset]?.click();
  },
});
applyUrl();

const quoteForShell = (text) => (/^[\w./:-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`);

// The file stores only the result's relative path. Opened locally, it can show a path that works from any directory.
for (const element of location.protocol === "file:" ? document.querySelectorAll("[data-result-url]") : []) {
  const path = decodeURIComponent(new URL(element.dataset.resultUrl, location).pathname);
  element.textContent = quoteForShell(path.replace(/^\/(?=[A-Za-z]:)/, ""));
}

const filterInput = document.getElementById("filter");
if (filterInput) {
  // Keeps letters and digits, folded with the table of textloc.retrieval.text_normalization. Upper case turns ß into ss.
  const replacements = JSON.parse(filterInput.dataset.folding);
  const foldText = (text) =>
    Array.from(text.normalize("NFKD").toUpperCase(), (character) => character.toLowerCase())
      .map((character) => replacements[character.codePointAt(0)] ?? character)
      .join("")
      .normalize("NFC")
      .replace(/[^\p{L}\p{M}\p{N}]/gu, "");

  const cards = Array.from(document.querySelectorAll("#gallery figure"), (element) => {
    const textElement = getAside(element).querySelector(".text");
    return {
      element,
      textElement,
      caption: element.querySelector(".caption").textContent,
      originalNodes: [...(textElement?.childNodes ?? [])],
      foldedText: [textElement, element.querySelector(".name")].map((source) => foldText(source?.textContent ?? "")).join(" "),
      overlays: Array.from(element.querySelectorAll(".text-label"), (label) => [label.parentNode, foldText(label.textContent)]),
    };
  });

  const createSvgElement = (name) => document.createElementNS("http://www.w3.org/2000/svg", name);

  // Highlights the boxes of the matching words, including those that the figure omits.
  function highlightBoxes(card, terms) {
    const matchesTerm = (word) => terms.some((term) => word.includes(term));
    for (const [overlay, word] of card.overlays) overlay.classList.toggle("filter-match", matchesTerm(word));
    card.element.querySelectorAll("g.undrawn").forEach((overlay) => overlay.remove());
    if (!terms.length) return;
    card.undrawnWords ??= JSON.parse(card.element.dataset.undrawnWords ?? "[]").map(([text, points]) => [foldText(text), points]);
    for (const [, points] of card.undrawnWords.filter(([word]) => matchesTerm(word))) {
      const [overlay, polygon] = ["g", "polygon"].map(createSvgElement);
      overlay.setAttribute("class", "undrawn filter-match");
      polygon.setAttribute("points", points.join(" "));
      overlay.append(polygon);
      card.element.querySelector("svg > :first-child").after(overlay);
    }
  }

  // Marks the matching words in the viewer's text, and starts the caption just before the first.
  function highlightText(card, terms) {
    const text = card.textElement?.textContent ?? "";
    const nodes = [];
    let [position, captionNodes] = [0, null];
    for (const [start, end] of terms.length ? findMatches(text, terms) : []) {
      const mark = Object.assign(document.createElement("mark"), { textContent: text.slice(start, end) });
      const prefix = start > CAPTION_CONTEXT ? `…${text.slice(start - CAPTION_CONTEXT / 2, start)}` : text.slice(0, start);
      captionNodes ??= [prefix, mark.cloneNode(true), text.slice(end, end + 200)];
      nodes.push(text.slice(position, start), mark);
      position = end;
    }
    card.textElement?.replaceChildren(...(captionNodes ? [...nodes, text.slice(position)] : card.originalNodes));
    card.element.querySelector(".caption").replaceChildren(...(captionNodes ?? [card.caption]));
  }

  const segmenter = new Intl.Segmenter();

  // Yields the range in `text` of the first match of any of `terms` in each word.
  function* findMatches(text, terms) {
    for (const { 0: word, index } of text.matchAll(/\S+/g)) {
      const term = terms.find((candidate) => foldText(word).includes(candidate));
      if (!term) continue;
      const graphemes = Array.from(segmenter.segment(word), (grapheme) => ({ ...grapheme, folded: foldText(grapheme.segment) }));
      const sources = graphemes.flatMap((grapheme) => Array(grapheme.folded.length).fill(grapheme));
      const start = graphemes.map(({ folded }) => folded).join("").indexOf(term);
      const last = sources[start + term.length - 1];
      if (start >= 0) yield [index + sources[start].index, index + last.index + last.segment.length];
    }
  }

  function applyFilter() {
    const terms = filterInput.value.split(/\s+/).map(foldText).filter(Boolean);
    for (const card of cards) {
      card.element.hidden = !terms.every((term) => card.foldedText.includes(term));
      const visibleTerms = card.element.hidden ? [] : terms;
      highlightBoxes(card, visibleTerms);
      highlightText(card, visibleTerms);
    }
    const visibleCount = cards.filter(({ element }) => !element.hidden).length;
    document.getElementById("visible-count").value = `${visibleCount} of ${cards.length}`;
    document.getElementById("hint").hidden = !terms.length || (visibleCount > 0 && !document.getElementById("sample"));
    document.getElementById("quoted-query").textContent = quoteForShell(filterInput.value.trim());
  }
  filterInput.addEventListener("input", applyFilter);
  applyFilter();
}

// Every word that shows, as [x0, y0, x1, y1, text, whether it runs downwards]. The text is null where its panel cuts it.
() => {
  const LARGE = 200; // px; ink is measured at this size, where rounding does not matter
  const canvas = new OffscreenCanvas(1, 1).getContext("2d"), range = new Range(), words = [];

  // The parts of a word on each of its lines.
  function parts(node, start, end, upright) {
    const select = (from, to) => (range.setStart(node, from), range.setEnd(node, to), range);
    if (select(start, end).getClientRects().length === 1) return [[node.data.slice(start, end), range.getBoundingClientRect()]];
    const lines = Map.groupBy(Array.from({ length: end - start }, (_, at) => start + at), (at) => {
      const box = [...select(at, at + 1).getClientRects()].at(-1);
      return box && (upright ? `${box.x}` : `${box.y} ${Math.round(box.height)}`);
    });
    return [...lines.values()].map((own) => [node.data.slice(own[0], own.at(-1) + 1), select(own[0], own.at(-1) + 1).getBoundingClientRect()]);
  }

  function ink(text, box, style, upright) {
    const size = parseFloat(style.fontSize), scale = size / LARGE, middle = (box.left + box.right) / 2;
    if (upright) return [middle - 0.47 * size, box.top + 0.04 * size, middle + 0.47 * size, box.bottom - 0.04 * size];
    const measure = (px) => ((canvas.font = `${style.fontStyle} ${style.fontWeight} ${px}px ${style.fontFamily}`), canvas.measureText(text));
    const baseline = Math.round(box.top) + measure(size).fontBoundingBoxAscent, large = measure(LARGE);
    return [
      box.left - scale * large.actualBoundingBoxLeft,
      baseline - scale * large.actualBoundingBoxAscent,
      box.right - scale * (large.width - large.actualBoundingBoxRight),
      baseline + scale * large.actualBoundingBoxDescent,
    ];
  }

  for (const panel of document.querySelectorAll("section")) {
    const { left, top, right, bottom } = panel.getBoundingClientRect();
    for (const walker = document.createTreeWalker(panel, NodeFilter.SHOW_TEXT); walker.nextNode(); ) {
      const node = walker.currentNode, style = getComputedStyle(node.parentElement), upright = style.writingMode !== "horizontal-tb";
      canvas.direction = style.direction, canvas.textAlign = "left";
      for (const match of node.data.matchAll(/\S+/g)) {
        for (const [text, box] of parts(node, match.index, match.index + match[0].length, upright)) {
          if (box.left > right || box.top > bottom || box.right < left) continue;
          const edges = ink(text, box, style, upright);
          const shown = [Math.max(edges[0], left), Math.max(edges[1], top), Math.min(edges[2], right), Math.min(edges[3], bottom)];
          if (shown[0] < shown[2] && shown[1] < shown[3]) words.push([...shown, `${shown}` === `${edges}` ? text : null, upright && text.length > 1]);
        }
      }
    }
  }
  return JSON.stringify(words);
}

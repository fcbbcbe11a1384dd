"""Export formats that list words with their boxes: COCO, CSV, ICDAR 2015 and ALTO."""

import csv
import json
from collections.abc import Iterable, Iterator
from html import escape
from itertools import count
from typing import IO

from textloc import __version__
from textloc.exporters.pages import AnnotatedPage, ResultPages, WordRecord, split_words
from textloc.io.tables import escape_formula
from textloc.retrieval.atomic_output import replace_unprintable

CSV_COLUMNS = (
    *("image", "page", "word", "line", "text", "text_score", "score", "left", "top", "right", "bottom", "angle"),
    *("x1", "y1", "x2", "y2", "x3", "y3", "x4", "y4"),
)


def write_coco(pages: ResultPages, file: IO[str]) -> None:
    """Write `pages` to `file` as COCO JSON, with one annotation per word."""
    info = json.dumps({"description": "Words found by textloc", "version": __version__})
    images = (
        {"id": image_id, "file_name": page.image, "page": page.page, "width": page.width, "height": page.height}
        for image_id, page in enumerate(pages, 1)
    )
    file.write(f'{{"info": {info},\n"licenses": [],\n"categories": [{{"id": 1, "name": "text"}}],\n"images": ')
    write_json_array(file, map(json.dumps, images))
    file.write(',\n"annotations": ')
    write_json_array(file, _format_coco_annotations(pages))
    file.write("}\n")


def write_json_array(file: IO[str], items: Iterable[str]) -> None:
    """Write a JSON array of the already serialized `items`, one per line."""
    file.write("[")
    file.writelines(f"{',' if index else ''}\n{item}" for index, item in enumerate(items))
    file.write("]")


def _format_coco_annotations(pages: ResultPages) -> Iterator[str]:
    annotation_ids = count(1)
    for image_id, (_, words) in enumerate(pages.iter_page_words(), 1):
        for word in words:
            yield (
                f'{{"id": {next(annotation_ids)}, "image_id": {image_id}, "category_id": 1, "iscrowd": 0, '
                f'"bbox": [{word.x0}, {word.y0}, {word.x1 - word.x0}, {word.y1 - word.y0}], "area": {word.area}, '
                f'"segmentation": [[{", ".join(word.corners)}]], "score": {word.score}, "line": {word.line}, '
                f'"text": {json.dumps(word.text)}, '
                f'"text_score": {"null" if word.text_score is None else word.text_score}}}'
            )


def write_csv(pages: ResultPages, file: IO[str]) -> None:
    """Write one row per word, and one row for each page without words."""
    file.write("\N{ZERO WIDTH NO-BREAK SPACE}")  # Excel needs the byte order mark to detect UTF-8
    writer = csv.writer(file)
    writer.writerow(CSV_COLUMNS)
    for page, words in pages.iter_page_words():
        page_cells = escape_formula(page.image), page.page
        rows = [
            (
                *(word.word, word.line, word.text and escape_formula(word.text), word.text_score, word.score),
                *(word.x0, word.y0, word.x1, word.y1, word.angle, *word.corners),
            )
            for word in words
        ]
        writer.writerows([*page_cells, *row] for row in rows or [("",) * (len(CSV_COLUMNS) - len(page_cells))])


def format_icdar_page(page: AnnotatedPage, words: list[WordRecord]) -> str:
    """Return the ICDAR 2015 label file of a page. The competition's script accepts only integer coordinates."""
    rows = ([*(str(round(float(value))) for value in word.corners), word.text or ""] for word in words)
    return "".join(f"{replace_unprintable(','.join(row))}\n" for row in rows)


def format_alto_page(page: AnnotatedPage, words: list[WordRecord]) -> str:
    size = f'WIDTH="{page.width}" HEIGHT="{page.height}"'
    return f"""<?xml version="1.0" encoding="UTF-8"?>
<alto xmlns="http://www.loc.gov/standards/alto/ns-v4#" SCHEMAVERSION="4.4">
  <Description>
    <MeasurementUnit>pixel</MeasurementUnit>
    <sourceImageInformation><fileName>{_escape_xml(page.image)}</fileName></sourceImageInformation>
    <Processing ID="textloc">
      <processingSoftware>
        <softwareName>textloc</softwareName>
        <softwareVersion>{__version__}</softwareVersion>
      </processingSoftware>
    </Processing>
  </Description>
  <Layout>
    <Page ID="page{page.page}" PHYSICAL_IMG_NR="{page.page + 1}" {size}>
      <PrintSpace HPOS="0" VPOS="0" {size}>{"".join(map(_format_alto_block, split_words(words, "block")))}
      </PrintSpace>
    </Page>
  </Layout>
</alto>
"""


def _format_alto_block(words: list[WordRecord]) -> str:
    lines = "".join(map(_format_alto_line, split_words(words, "line")))
    anticlockwise = round(-max(words, key=lambda word: word.area).angle, 1) % 360
    return f"""
        <TextBlock ID="block{words[0].word}" {_format_enclosing_box(words)} ROTATION="{anticlockwise:g}">{lines}
        </TextBlock>"""


def _format_alto_line(words: list[WordRecord]) -> str:
    strings = "<SP/>".join(map(_format_alto_word, words))
    return f"""
          <TextLine ID="line{words[0].word}" {_format_enclosing_box(words)}>{strings}
          </TextLine>"""


def _format_alto_word(word: WordRecord) -> str:
    box = _format_enclosing_box([word])
    confidence = "" if word.text_score is None else f' WC="{word.text_score}"'
    return f"""
            <String ID="word{word.word}" CONTENT="{_escape_xml(word.text or "")}"{confidence} {box}>
              <Shape><Polygon POINTS="{"{},{} {},{} {},{} {},{}".format(*word.corners)}"/></Shape>
            </String>"""


def _format_enclosing_box(words: list[WordRecord]) -> str:
    x0, y0, x1, y1 = zip(*((word.x0, word.y0, word.x1, word.y1) for word in words), strict=True)
    return f'HPOS="{min(x0)}" VPOS="{min(y0)}" WIDTH="{max(x1) - min(x0)}" HEIGHT="{max(y1) - min(y0)}"'


def _escape_xml(text: str) -> str:
    return escape(replace_unprintable(text))

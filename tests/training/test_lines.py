"""Transcribed lines: their file formats, word alignment, samples and fine-tuning."""

import io
import shutil
from pathlib import Path
from random import Random

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image, ImageDraw, ImageFont
from typer.testing import CliRunner

import textloc
from textloc.cli import app
from textloc.recognition.crop_normalization import CROP_HEIGHT, TIMESTEP_WIDTH
from textloc.training.datasets import DatasetPaths, TrainingDataset
from textloc.training.line_formats import decode_rgb, read_crops
from textloc.training.synthesis.sample_sources import SAMPLING_CONFIGS, SOURCES
from textloc.training.synthesis.scene_synthesis import _generate_document_scene
from textloc.training.text_lines import TextLine

FONT = ImageFont.load_default(28)
TEXTS = ("Dear Margaret, the harvest", "is in at last")
PAGE_XML = '<PcGts xmlns="urn:page"><Page imageFilename="C:\\scans\\letter.tif" imageWidth="500">{}</Page></PcGts>'
PAGE_LINE = """<TextLine><Coords points="10,{0} 490,{0} 490,{1} 10,{1}"/>
<Word><TextEquiv><Unicode>ignored</Unicode></TextEquiv></Word><TextEquiv><Unicode>{2}</Unicode></TextEquiv></TextLine>"""
ALTO_XML = '<alto xmlns="urn:alto"><Layout><Page WIDTH="1000">{}</Page></Layout></alto>'
ALTO_LINE = '<TextLine HPOS="20" VPOS="{0}" WIDTH="960" HEIGHT="80">{1}</TextLine>'


def render_line_image(text):
    image = Image.new("L", (round(FONT.getlength(text)) + 12, 40), 235)
    ImageDraw.Draw(image).text((6, 2), text, 20, FONT)
    image.save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def read_all_crops(path):
    return sorted(read_crops(path, validation=False) + read_crops(path, validation=True))


@pytest.fixture(scope="module")
def line_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("lines")
    for index in range(30):
        text = f"{index} sacks of {('barley', 'wheat', 'oats')[index % 3]} sold"
        (directory / f"{index}.png").write_bytes(render_line_image(text))
        (directory / f"{index}.gt.txt").write_text(text + "\n")
    return directory


@pytest.mark.parametrize("format_name", ["alto", "page"])
def test_xml_lines_are_cropped_from_their_page(tmp_path, format_name):
    page = Image.new("RGB", (500, 140), "white")
    for index, text in enumerate(TEXTS):
        ImageDraw.Draw(page).text((20, 22 + 60 * index), text, "black", FONT)
    page.save(tmp_path / "letter.JPG")
    if format_name == "page":
        xml = PAGE_XML.format("".join(PAGE_LINE.format(20 + 60 * row, 60 + 60 * row, TEXTS[row]) for row in (0, 1)))
    else:  # in a unit of half a pixel
        strings = ["".join(f'<String CONTENT="{word}"/>' for word in text.split()) for text in TEXTS]
        xml = ALTO_XML.format("".join(ALTO_LINE.format(40 + 120 * row, strings[row]) for row in (0, 1)))
    (tmp_path / format_name).mkdir()
    (tmp_path / format_name / "letter.xml").write_text(xml)
    (tmp_path / "mets.xml").write_text("<mets/>")
    crops = read_all_crops(tmp_path)
    assert [text for text, _ in crops] == list(TEXTS)
    for (_, image), top in zip(crops, (20, 80), strict=True):
        expected = np.asarray(page)[top : top + 40, 10:490]
        assert np.abs(decode_rgb(image).astype(int) - expected).mean() < 4


def test_transcription_files_and_parquet_give_the_same_lines(tmp_path):
    images = list(map(render_line_image, TEXTS))
    pq.write_table(pa.table({"text": TEXTS, "jpeg": images}), tmp_path / "lines.parquet")
    (directory := tmp_path / "lines").mkdir()
    for name, text, image in zip(("a.1.png", "b.bin.png"), TEXTS, images, strict=True):
        (directory / name).write_bytes(image)
        (directory / name.replace(".bin", "")).with_suffix(".gt.txt").write_text(f"\ufeff{text}\r\n", newline="")
    assert (
        read_all_crops(directory) == read_all_crops(tmp_path / "lines.parquet") == list(zip(TEXTS, images, strict=True))
    )


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [("a.gt.txt", "text", "has no image"), ("a.xml", "<alto>", "not well-formed"), ("a.txt", "text", "no transcribed")],
)
def test_invalid_lines_name_the_cause(tmp_path, name, content, message):
    (tmp_path / name).write_text(content)
    with pytest.raises(textloc.TextlocError, match=message):
        read_crops(tmp_path, validation=False)


def test_words_are_aligned_with_gaps():
    text, scale = "sacks of barley sold", CROP_HEIGHT / 40
    starts = [6 + FONT.getlength(text[: text.index(word)]) for word in text.split()]
    np.testing.assert_allclose(
        TextLine(text, render_line_image(text)).word_boxes[:, 0], np.multiply(starts, scale), atol=3
    )
    assert not len(TextLine("a transcriptionofanother line", render_line_image("Gate 4 east")).word_boxes)


def test_every_source_gives_valid_samples(line_directory, tmp_path):
    if not (font_path := next(Path("/usr/share/fonts").rglob("DejaVuSansMono.ttf"), None)):
        pytest.skip("needs DejaVuSansMono.ttf")
    pytest.importorskip("fontTools")
    for name in "handwriting", "print":
        (tmp_path / name).mkdir()
        shutil.copy(font_path, tmp_path / name)
    dataset, random = TrainingDataset(DatasetPaths(lines=[line_directory], fonts=[tmp_path])), Random(0)
    assert not any(dataset.fonts.select_font(random, "a").is_handwriting for _ in range(20))
    for config in SAMPLING_CONFIGS.values():
        for sample in filter(None, (SOURCES[source](random, dataset, config) for source in config.source_weights)):
            assert (len(sample.gray), sample.gray.shape[1] % TIMESTEP_WIDTH) == (CROP_HEIGHT, 0)
            assert sample.text is None or len(sample.boxes) in (0, len(sample.text.split()))
    assert any(_generate_document_scene(random, dataset).label_weight.any() for _ in range(5))


def test_fine_tuning_on_lines_alone(line_directory, tmp_path, monkeypatch, caplog):
    pytest.importorskip("torch")
    monkeypatch.setattr("textloc.training.fine_tuning.SYSTEM_FONTS", ())
    monkeypatch.setattr("textloc.training.recognition_training.QUANTIZATION_BATCH_COUNT", 1)
    arguments = ["train", "reader", "--lines", str(line_directory), "--steps", "1", "-o", str(tmp_path)]
    assert CliRunner().invoke(app, arguments, catch_exceptions=False).exit_code == 0
    assert {file.name for file in tmp_path.iterdir()} == {"reader.onnx", "reader-document.onnx"}
    assert float(caplog.text.partition("score after: ")[2].split()[0]) > 0.9

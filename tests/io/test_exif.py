import io
from datetime import datetime

import pillow_heif
import pytest
from PIL import Image
from PIL.ExifTags import GPS, IFD, Base
from PIL.TiffImagePlugin import IFDRational

from textloc.io.decoding import CaptureMetadata, open_document

pillow_heif.register_heif_opener()

RIO = {
    GPS.GPSLatitudeRef: "S",
    GPS.GPSLatitude: (22, 54, 36),
    GPS.GPSLongitudeRef: "W",
    GPS.GPSLongitude: (43, 12, 0),
}


def read_capture_metadata(taken="2019:07:04 18:30:05", gps=RIO, format="JPEG"):
    exif, file = Image.Exif(), io.BytesIO()
    exif.update({Base.DateTime: "2024:01:01 00:00:00", IFD.Exif: {Base.DateTimeOriginal: taken}, IFD.GPSInfo: gps})
    Image.new("RGB", (16, 16)).save(file, format, exif=exif.tobytes())
    return open_document(file.getvalue()).capture_metadata


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF", "HEIF"])
def test_capture_time_and_location_are_read(format):
    assert read_capture_metadata(format=format) == (
        datetime(2019, 7, 4, 18, 30, 5),
        pytest.approx(-22.91),
        pytest.approx(-43.2),
    )


@pytest.mark.parametrize("format", ["GIF", "PDF"])
def test_format_without_exif_has_no_metadata(format):
    assert read_capture_metadata(format=format) == CaptureMetadata()


@pytest.mark.parametrize("taken", ["2019-07-04T18:30:05+02:00", "2019/07/04 18:30:05.25", "2019:07:04 18:30:05\0"])
def test_alternative_date_formats_are_parsed(taken):
    assert read_capture_metadata(taken).taken == datetime(2019, 7, 4, 18, 30, 5)


@pytest.mark.parametrize("taken", ["0000:00:00 00:00:00", "    :  :     :  :  ", "", "04/07/19 18:30"])
def test_invalid_date_keeps_location(taken):
    assert read_capture_metadata(taken)[:2] == (None, pytest.approx(-22.91))


@pytest.mark.parametrize(
    "flaw",
    [
        {GPS.GPSLatitude: (0, 0, 0), GPS.GPSLongitude: (0, 0, 0)},
        {GPS.GPSLatitude: (IFDRational(5, 0), 0, 0)},
        {GPS.GPSLatitude: (91, 0, 0)},
        {GPS.GPSLatitudeRef: ""},
        {GPS.GPSStatus: "V"},
    ],
)
def test_invalid_gps_fix_has_no_location(flaw):
    assert read_capture_metadata(gps=RIO | flaw) == CaptureMetadata(datetime(2019, 7, 4, 18, 30, 5))


def test_decimal_minutes_with_unused_seconds():
    assert read_capture_metadata(gps=RIO | {GPS.GPSLatitude: (22, 54.6, IFDRational(0, 0))}).latitude == pytest.approx(
        -22.91
    )

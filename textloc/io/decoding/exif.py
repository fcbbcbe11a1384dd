"""EXIF orientation, capture time and GPS location. Invalid metadata is ignored, as image viewers do."""

import re
from contextlib import suppress
from datetime import datetime
from typing import Any, NamedTuple

from PIL import Image
from PIL.ExifTags import GPS, IFD, Base

_XMP_KEYS = ("xmp", "XML:com.adobe.xmp")  # in `Image.info`


class CaptureMetadata(NamedTuple):
    """The capture time and GPS location of an image; None where the file has no valid value."""

    taken: datetime | None = None  # the camera's local time, with no zone
    latitude: float | None = None  # degrees north
    longitude: float | None = None  # degrees east


def get_exif(image: Image.Image) -> Image.Exif:
    """Return the EXIF tags in `image.info`.

    `image.getexif` is unsuitable: it decodes a PNG to find tags, and adds XMP's orientation, which browsers ignore.
    """
    metadata_holder = Image.Image()
    metadata_holder.info = {key: value for key, value in image.info.items() if key not in _XMP_KEYS}
    with suppress(Exception):
        return metadata_holder.getexif()
    return Image.Exif()


def parse_exif(data: bytes | None) -> Image.Exif:
    """Parse an EXIF block. Missing or invalid `data` gives an empty mapping."""
    exif = Image.Exif()
    with suppress(Exception):
        exif.load(data or b"")
    return exif


def get_orientation(tags: Any) -> int:
    """Return the EXIF orientation code (1 to 8) in the mapping `tags`; 1 if it is missing or invalid."""
    with suppress(Exception):
        return code if isinstance(code := tags.get(Base.Orientation), int) and 1 <= code <= 8 else 1
    return 1


def parse_capture_metadata(exif: Image.Exif) -> CaptureMetadata:
    return CaptureMetadata(_parse_capture_time(exif), *_parse_gps_location(exif))


def _parse_capture_time(exif: Image.Exif) -> datetime | None:
    """Return the capture time. The `DateTime` tag is not used because it is the modification time."""
    for tag in (Base.DateTimeOriginal, Base.DateTimeDigitized):
        with suppress(Exception):  # a camera whose clock was never set writes zeros or blanks
            text = exif.get_ifd(IFD.Exif).get(tag) or exif[tag]
            year, month, day, *time_fields = map(
                int, re.findall(r"\d+", re.split(r"(?<=:\d\d)[-+.Z]\d*(?::\d\d)?$", text)[0])
            )
            if year > 1800:
                return datetime(year, month, day, *time_fields[:3])  # type: ignore[arg-type]
    return None


def _parse_gps_location(exif: Image.Exif) -> tuple[float | None, float | None]:
    with suppress(Exception):
        gps = exif.get_ifd(IFD.GPSInfo)
        latitude = _parse_degrees(gps[GPS.GPSLatitude], gps[GPS.GPSLatitudeRef], "NS")
        longitude = _parse_degrees(gps[GPS.GPSLongitude], gps[GPS.GPSLongitudeRef], "EW")
        # A receiver with no fix writes zeros, or marks the position as void.
        if abs(latitude) <= 90 and abs(longitude) <= 180 and (latitude or longitude) and gps.get(GPS.GPSStatus) != "V":
            return latitude, longitude
    return None, None


def _parse_degrees(parts: Any, hemisphere: str, letters: str) -> float:
    """Convert (degrees, minutes, seconds) to signed degrees. Some cameras write 0/0 for an unused component."""
    parts = parts if isinstance(parts, tuple) else (parts,)
    degrees = sum(float(part) / 60**exponent for exponent, part in enumerate(parts) if getattr(part, "numerator", part))
    return abs(degrees) * (1, -1)[letters.index(hemisphere.strip().upper()[0])]

import pytest
from exporters.pdf_helpers import (
    extract_with_pdfium,
    extract_with_poppler,
)


@pytest.fixture(params=[extract_with_pdfium, extract_with_poppler])
def texts(request):
    """A function that returns the text of each page, with whitespace normalized."""
    return lambda path: [" ".join(text.split()) for text in request.param(path)]

#!/usr/bin/env bash
# Fills WORK with what train_models.py trains on, beside the labelled sets: fonts, word lists, pages and model-made labels.
#
#     TEXTLOC_DATA=... jobs/training/prepare.sh WORK
#
# It needs npm, the packages of debian_packages.txt, wordfreq, and textloc with its `train` and `test` extras.
set -euo pipefail
here=$(dirname "$0") work=$1 data=$TEXTLOC_DATA

mkdir -p "$work/without-text"
cp "$data"/backgrounds/*.jpg "$work/without-text"
xargs -I{} rm -f "$work/without-text/{}.jpg" <"$here/backgrounds_with_text.txt"

xargs printf '@fontsource/%s\n' <"$here/font_families.txt" | xargs npm install --ignore-scripts --prefix "$work"
python "$here/prepare_resources.py" "$work"
python "$here/pages" "$work/pages"

# RapidOCR's dependencies would replace the headless OpenCV.
python -m venv "$work/rapidocr"
"$work/rapidocr/bin/pip" install rapidocr==3.10.1 onnxruntime
"$work/rapidocr/bin/python" "$here/label_with_rapidocr.py" "$work/model-labelled" \
    "$data/svt-train" "$data/msra-td500-train"
python "$here/add_missed_lines.py" "$work/model-labelled" "$data/msra-td500-train"
"$work/rapidocr/bin/python" "$here/case_with_rapidocr.py" "$work/receipts" "$data/receipts"

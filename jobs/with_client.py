"""Annotate on a Dask client of your own, then ask pandas for the commonest words.

python jobs/with_client.py SOURCE OUT SCHEDULER
"""

import sys

import pandas as pd
from distributed import Client

import textloc

source, out, scheduler = sys.argv[1:]

with Client(scheduler) as client:  # or Client(SLURMCluster(...)), Client(KubeCluster(...))
    print(textloc.annotate(source, out, client))

words = pd.read_parquet(f"{out}/words", columns=["image", "text"])
print(words.groupby(words.text.str.casefold()).image.nunique().nlargest(10))
